"""A session's state as plain data. docs/api.md has the layout, which later versions must go on reading."""

from collections.abc import Collection, Mapping, Sequence
from enum import IntEnum
from typing import Any

from arrayort.api.options import SessionOptions, config_of, options_with
from arrayort.api.providers import Request
from arrayort.eps.devices import OrtEpDevice
from arrayort.eps.registry import find_registered
from arrayort.errors import Fail
from arrayort.graph.interface import DimensionOverrides
from arrayort.graph.nchwc.survey import BLOCK_SIZE_ENTRY
from arrayort.storage.stored import LoadSettings, StoredModel
from arrayort.version import __version__

FORMAT = 1
# A copy must not write over the files of its original.
_LEFT_BEHIND = ("optimized_model_filepath", "enable_profiling")


def state_of(
    stored: StoredModel, options: SessionOptions, requests: Sequence[Request], disabled: Collection[str]
) -> dict[str, Any]:
    attributes = {name: getattr(options, name) for name in SessionOptions.__annotations__ if name not in _LEFT_BEHIND}
    return {
        "format": FORMAT,
        "written_by": __version__,
        "model": stored.encoded(),
        "external_data": {location: blob[:] for location, blob in stored.files.items()},
        "initializers": dict(stored.initializers),
        "options": {name: int(value) if isinstance(value, IntEnum) else value for name, value in attributes.items()},
        "config": dict(config_of(options)) | ({BLOCK_SIZE_ENTRY: str(stored.block_size)} if stored.block_size else {}),
        "sizes_by_name": dict(stored.overrides.by_name),
        "sizes_by_denotation": dict(stored.overrides.by_denotation),
        "providers": [(request.name, dict(request.options), _positions(request)) for request in requests],
        "disabled_optimizers": sorted(disabled),
    }


def options_in(state: Mapping[str, Any]) -> SessionOptions:
    """Options that hold a whole pickled state, except the model, `enable_fallback` and `disabled_optimizers`."""
    if state.get("format") != FORMAT:
        raise Fail(
            f"this session was pickled in format {state.get('format')} by arrayort {state.get('written_by')}; "
            f"arrayort {__version__} reads format {FORMAT}"
        )
    overrides = DimensionOverrides(dict(state["sizes_by_name"]), dict(state["sizes_by_denotation"]))
    loading = LoadSettings(state["config"], overrides, state["initializers"], set(), state["external_data"])
    options = options_with(loading, [_request(*provider) for provider in state["providers"]])
    for name, value in state["options"].items():
        setattr(options, name, type(getattr(options, name))(value))
    return options


def _request(name: str, options: Mapping[str, str], positions: Collection[int]) -> Request:
    return Request(name, options, tuple(device for at, device in enumerate(_devices(name)) if at in positions))


def _devices(provider_name: str) -> Sequence[OrtEpDevice]:
    registered = find_registered(provider_name)
    return () if registered is None else registered.devices


def _positions(request: Request) -> list[int]:
    return [position for position, device in enumerate(_devices(request.name)) if device in request.devices]
