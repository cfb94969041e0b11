"""The CPU provider's options, including the ones that come from the session's options."""

import re
from collections.abc import Mapping
from typing import NamedTuple, Self

from arrayort.errors import InvalidArgument

_SWITCH = {"1": True, "true": True, "0": False, "false": False}
_AFFINITIES = "session.intra_op_thread_affinities"
# Long enough to bridge most NumPy steps and the gap between back-to-back runs. Waking a worker takes some 50 us.
_SPIN_MICROSECONDS = 2000
_LONGEST_SPIN_MICROSECONDS = 1 << 31


class ThreadPolicy(NamedTuple):
    """How the pool's threads behave for one session."""

    spin_ns: int = 1000 * _SPIN_MICROSECONDS  # For how long workers look for more work before they sleep.
    flushes_subnormals: bool = False
    affinities: tuple[frozenset[int], ...] = ()  # The CPUs of each worker. By default, the caller's CPUs.


class CpuOptions(NamedTuple):
    native: bool
    bfloat16: bool
    winograd: bool
    threads: int  # 0 for all.
    arena: bool  # Whether workspaces are kept between runs.
    stops_spinning: bool  # Whether workers are sent to sleep at the end of each run.
    policy: ThreadPolicy

    @classmethod
    def parsed(cls, given: Mapping[str, str]) -> Self:
        precision = given.get("precision", "float32")
        if precision not in ("float32", "bfloat16"):
            raise InvalidArgument(f"the option 'precision' must be 'float32' or 'bfloat16', not {precision!r}")
        threads = _integer(given, "intra_op_num_threads", default=0)
        return cls(
            native=_switch(given, "native", default=True),
            bfloat16=precision == "bfloat16",
            winograd=_switch(given, "winograd", default=True),
            threads=threads,
            arena=_switch(given, "enable_cpu_mem_arena", default=True),
            stops_spinning=_switch(given, "session.force_spinning_stop", default=False),
            policy=ThreadPolicy(
                1000 * _spin_microseconds(given),
                _switch(given, "session.set_denormal_as_zero", default=False),
                _affinities(given[_AFFINITIES], threads) if _AFFINITIES in given else (),
            ),
        )


def _switch(given: Mapping[str, str], name: str, *, default: bool) -> bool:
    if name not in given:
        return default
    if given[name].lower() not in _SWITCH:
        raise InvalidArgument(f"the option {name!r} must be '0' or '1', not {given[name]!r}")
    return _SWITCH[given[name].lower()]


def _integer(given: Mapping[str, str], name: str, *, default: int) -> int:
    try:
        return int(given.get(name, default))
    except ValueError:
        raise InvalidArgument(f"the option {name!r} must be an integer, not {given[name]!r}") from None


def _spin_microseconds(given: Mapping[str, str]) -> int:
    duration = _integer(given, "session.intra_op.spin_duration_us", default=-1)
    if not _switch(given, "session.intra_op.allow_spinning", default=True):
        return 0
    return _SPIN_MICROSECONDS if duration < 0 else min(duration, _LONGEST_SPIN_MICROSECONDS)


def _affinities(text: str, threads: int) -> tuple[frozenset[int], ...]:
    """Parses a text such as "1,2;3-5", with CPUs counted from 1. As in ONNX Runtime, needs a set number of threads."""
    if threads <= 1:
        return ()
    groups = tuple(frozenset(cpu for span in group.split(",") for cpu in _cpus(span)) for group in text.split(";"))
    if len(groups) != threads - 1:
        raise InvalidArgument(f"{_AFFINITIES} has {len(groups)} groups, but {threads} threads need {threads - 1}")
    return groups


def _cpus(span: str) -> range:
    match = re.fullmatch(r"([1-9]\d{0,3})(?:-(\d{1,4}))?", span.strip())
    if not (match and (cpus := range(int(match[1]) - 1, int(match[2] or match[1])))):
        raise InvalidArgument(f"{_AFFINITIES} takes CPUs counted from 1, or ranges such as '3-5', not {span!r}")
    return cpus
