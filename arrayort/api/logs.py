"""ONNX Runtime's severities, on the `logging` logger named "arrayort"."""

import logging
from collections import Counter
from collections.abc import Sequence

from arrayort.partition.records import Assignment

LOGGER = logging.getLogger("arrayort")
_LEVELS = (logging.DEBUG, logging.INFO, logging.WARNING, logging.ERROR, logging.CRITICAL)


def _level(severity: int) -> int:
    if severity not in range(len(_LEVELS)):
        raise RuntimeError(f"Invalid logging severity {severity}. 0:Verbose, 1:Info, 2:Warning, 3:Error, 4:Fatal")
    return _LEVELS[severity]


def set_default_logger_severity(severity: int) -> None:
    LOGGER.setLevel(_level(severity))


def set_default_logger_verbosity(verbosity: int) -> None:
    """Without effect: severity 0 shows everything."""


class Log:
    """One session's log. The session's severity, unless it is negative, takes the place of the logger's level."""

    def __init__(self, severity: int, logid: str) -> None:
        self._level = None if severity < 0 else _level(severity)
        self._prefix = f"[{logid}] " if logid else ""

    def shows(self, level: int) -> bool:
        return LOGGER.isEnabledFor(level) if self._level is None else level >= self._level

    def __call__(self, level: int, message: str) -> None:
        if self.shows(level):
            LOGGER.handle(LOGGER.makeRecord(LOGGER.name, level, __file__, 0, self._prefix + message, (), None))

    def placement(self, model: str, assignments: Sequence[Assignment]) -> None:
        if self.shows(logging.INFO):
            counts = Counter(assignment.provider for assignment in assignments)
            self(logging.INFO, f"loaded {model}: " + ", ".join(f"{n} nodes on {name}" for name, n in counts.items()))
        for a in assignments if self.shows(logging.DEBUG) else ():
            self(logging.DEBUG, f"{a.op_type} node {a.name!r} runs on {a.provider} ({a.kernel})")
