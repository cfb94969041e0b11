"""Where a model is one native call of microseconds, the layers above that call would take most of a run's time."""

from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from typing import Any, TypeAlias

import numpy as np

from arrayort.runtime.plan import DirectCall

# From `run`'s output names and feeds to its results, or to None if the run must take the usual way.
Shortcut: TypeAlias = Callable[[Any, Any], list[Any] | None]
_form = attrgetter("__class__", "dtype", "shape", "strides", "flags.aligned")


def no_shortcut(output_names: object, feeds: object) -> None:
    return None


def shortcut(direct: DirectCall, asked: Sequence[str] | None, passed: Mapping[str, np.ndarray]) -> Shortcut:
    """For runs that ask for the same outputs, and whose feeds have the forms of those that have `passed` the checks."""
    call, read, order, result_count = direct
    names = [*read, *(name for name in passed if name not in read)]
    forms, asked = [_form(passed[name]) for name in names], None if asked is None else list(asked)
    kind, feed_count, has_unread = type(asked), len(passed), len(names) > len(read)
    is_in_order = order == list(range(result_count))

    def run(output_names: Any, feeds: Any) -> list[Any] | None:
        if not (type(output_names) is kind and output_names == asked and type(feeds) is dict):
            return None
        inputs = [*map(feeds.get, names)]
        try:
            if len(feeds) != feed_count or [*map(_form, inputs)] != forms:
                return None
        except AttributeError:  # One is no array.
            return None
        results = call(inputs[: len(read)] if has_unread else inputs)
        return results if is_in_order else [*map(results.__getitem__, order)]

    return run
