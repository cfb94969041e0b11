"""What the check has found so far. Time on a GPU is scarce, so each row is on disk as soon as it is known."""

import faulthandler
import signal
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

from arrayort.files import atomic_write
from bench.results import Table, to_json

_GRACE_SECONDS = 25


class OutOfTime(BaseException):
    """Not an Exception, which a run would blame on a node."""


class _SavedTable(Table):
    save: Callable[[], None]

    def add(self, *cells: Any, **met: bool) -> None:
        super().add(*cells, **met)
        print(self.to_markdown().splitlines()[-1], file=sys.stderr, flush=True)
        self.save()


class Report:
    def __init__(self, machine: dict[str, Any], folder: Path | None = None) -> None:
        self._machine, self.folder = machine, folder
        self.heading = ", ".join(f"{key}: {value}" for key, value in machine.items()) + "\n"
        self.tables: list[Table] = []
        self._save()

    def table(self, title: str, columns: dict[str, str]) -> Table:
        table = _SavedTable(title, columns)
        table.save = self._save
        self.tables.append(table)
        return table

    def run(self, name: str, part: Callable[["Report"], object], seconds: float) -> None:
        """A part that crashes or runs out of time keeps its rows, and does not stop the next part."""
        first = len(self.tables)
        try:
            with _time_limit(seconds):
                part(self)
        except (Exception, OutOfTime) as error:
            traceback.print_exc()
            self.table(f"The part {name} did not finish", {"error": ""}).add(repr(error), error=False)
        for table in self.tables[first:]:
            print(table.to_markdown(), flush=True)

    def _save(self) -> None:
        if self.folder is None:
            return
        self.folder.mkdir(parents=True, exist_ok=True)
        markdown = "\n".join([self.heading, *(table.to_markdown() for table in self.tables)])
        for name, text in (("gpu.md", markdown), ("gpu.json", to_json(self._machine, self.tables))):
            with atomic_write(self.folder / name) as file:
                file.write(text.encode())


@contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
    """A kernel that hangs never lets Python see the alarm. The whole process then ends a little later."""

    def stop(*_: object) -> NoReturn:
        raise OutOfTime(f"it was stopped after {seconds:g} seconds")

    before = signal.signal(signal.SIGALRM, stop)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    faulthandler.dump_traceback_later(seconds + _GRACE_SECONDS, exit=True, file=2)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        faulthandler.cancel_dump_traceback_later()
        signal.signal(signal.SIGALRM, before)
