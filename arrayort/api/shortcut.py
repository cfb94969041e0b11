"""Where a model's native calls take microseconds, the layers above them would take most of a run's time."""

from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from typing import Any, TypeAlias

from arrayort.array.protocol import Array
from arrayort.runtime.route import Route

# From `run`'s output names and feeds to its results, or to None if the run must take the usual way. Raises Strayed.
Shortcut: TypeAlias = Callable[[Any, Any], list[Any] | None]
_form = attrgetter("__class__", "dtype", "shape", "strides", "flags.aligned")


def no_shortcut(output_names: object, feeds: object) -> None:
    return None


def shortcut(route: Route, wanted: list[int], asked: Sequence[str] | None, passed: Mapping[str, Array]) -> Shortcut:
    """For runs that ask for the same outputs, and whose feeds have the forms of those that have `passed` the checks."""
    names, forms, asked = list(passed), [*map(_form, passed.values())], None if asked is None else list(asked)
    kind, (first_call, first_inputs), value_count = type(asked), route.calls[0], len(route.samples)
    is_one_call = len(route.calls) == 1 and first_inputs + wanted == list(range(value_count))
    route.samples.clear()  # They include the user's feeds.

    def run(output_names: Any, feeds: Any) -> list[Any] | None:
        if not (type(output_names) is kind and output_names == asked and type(feeds) is dict):
            return None
        inputs: list[Any] = [*map(feeds.get, names)]
        try:
            if len(feeds) != len(names) or [*map(_form, inputs)] != forms:
                return None
        except AttributeError:  # One is no array.
            return None
        return first_call(inputs) if is_one_call else [*map(route.follow(inputs).__getitem__, wanted)]

    return run
