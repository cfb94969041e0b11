"""Moving values between memories."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from arrayort.array.protocol import Array
from arrayort.eps.devices import HOST_DEVICE, HOST_MEMORY, OrtEpDevice
from arrayort.eps.registry import ActiveProvider
from arrayort.errors import attributed


def is_direct(source: OrtEpDevice, target: OrtEpDevice) -> bool:
    """Whether one provider can make the copy. Each knows only the host and its own devices."""
    return HOST_MEMORY in (source.memory, target.memory) or source.ep_name == target.ep_name


def shape_only(tensor: Any) -> Array:
    """A host array with the tensor's shape and dtype but no memory, for a node that reads only the shape."""
    return np.broadcast_to(np.zeros((), tensor.dtype), tensor.shape)


class Copier:
    def __init__(self, providers: Sequence[ActiveProvider]) -> None:
        self._providers = {active.name: active.provider for active in providers}

    def moved(self, value: Any, source: OrtEpDevice, target: OrtEpDevice) -> Any:
        """The value on `target`: a copy, unless the two devices share their memory."""
        return value if source.memory == target.memory else self.copied(value, source, target)

    def copied(self, value: Any, source: OrtEpDevice, target: OrtEpDevice) -> Any:
        """A new value on `target`. A provider makes the copy, so at least one device must not be in host memory."""
        if value is None or isinstance(value, dict):
            return value
        if isinstance(value, list):
            return [self.copied(item, source, target) for item in value]
        if not is_direct(source, target):
            return self.copied(self.copied(value, source, HOST_DEVICE), HOST_DEVICE, target)
        source, target = (HOST_DEVICE if device.memory == HOST_MEMORY else device for device in (source, target))
        name = (target if source is HOST_DEVICE else source).ep_name
        try:
            return self._providers[name].copy(value, source, target)
        except Exception as error:
            raise attributed(error, f"{name}, copying from {source.memory} to {target.memory}") from error
