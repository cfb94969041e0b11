"""Inputs and outputs that one machine saves and another checks. docs/compare.md has the layout."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from arrayort.api.description import interface_of
from arrayort.api.session import InferenceSession
from arrayort.array.protocol import Array
from arrayort.comparison.contestants import Values
from arrayort.samples import UsageError
from arrayort.samples.archives import read_arrays, write_arrays
from arrayort.samples.containers import flattened, gathered
from arrayort.samples.given import fitting
from arrayort.version import __version__

_FORMAT, _VERSION = "arrayort reference", 1
_MANIFEST, _INPUTS, _OUTPUTS = "manifest", "inputs/", "outputs/"


@dataclass(frozen=True)
class Reference:
    provider: str
    model_sha256: str
    feeds: Values
    outputs: Values

    def save(self, path: Path) -> None:
        manifest = {
            "format": _FORMAT,
            "version": _VERSION,
            "written_by": __version__,
            "provider": self.provider,
            "model_sha256": self.model_sha256,
            "outputs": list(self.outputs),
        }
        arrays = {_MANIFEST: np.array(json.dumps(manifest))}
        for prefix, values in ((_INPUTS, self.feeds), (_OUTPUTS, self.outputs)):
            arrays |= {prefix + name: array for name, array in flattened(values).items()}
        write_arrays(path, arrays)

    @staticmethod
    def load(path: Path, session: InferenceSession) -> Reference:
        """`session` tells the values' types."""
        arrays = read_arrays(path)
        try:
            manifest = json.loads(arrays[_MANIFEST].item())
            kind, version = manifest["format"], manifest["version"]
            if (kind, version) == (_FORMAT, _VERSION):
                provider, digest, names = str(manifest["provider"]), manifest["model_sha256"], set(manifest["outputs"])
                outputs = gathered(_within(arrays, _OUTPUTS), interface_of(session).outputs)
        except (KeyError, TypeError, ValueError) as error:
            raise UsageError(f"{path} is not a reference; `arrayort compare --save-reference` writes one") from error
        if (kind, version) != (_FORMAT, _VERSION):
            raise UsageError(f"{path} has the format {kind!r} {version}; this arrayort reads {_FORMAT!r} {_VERSION}")
        wanted = [port.name for port in interface_of(session).outputs]
        if names != set(wanted):
            raise UsageError(f"{path} has the outputs {manifest['outputs']}, but the model has {wanted}")
        feeds = fitting(_within(arrays, _INPUTS), session, str(path))
        return Reference(provider, digest, feeds, {name: outputs.get(name) for name in wanted})


def _within(arrays: Mapping[str, Array], prefix: str) -> dict[str, Array]:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
