"""Each module holds a staged kernel and the function that launches it on recorded tensors."""

from collections.abc import Iterator

from arrayort.eps.cpu.staging.kernel import TaskBuilder
from arrayort.eps.cpu.staging.values import Staged


def task_range(k: TaskBuilder, total: Staged, per_task: Staged) -> Iterator[Staged]:
    """This task's share of `total` items."""
    return k.range(((k.task + 1) * per_task).at_most(total), start=k.task * per_task)


def ceil_div(total: int, part: int) -> int:
    return -(-total // part)


def round_up(total: int, multiple: int) -> int:
    return ceil_div(total, multiple) * multiple
