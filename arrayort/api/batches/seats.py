"""A GPU for each of the Dask workers that share a machine.

A worker's seat is its number among the workers that see the same devices. A worker that dies frees its seat.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import count
from typing import Any

from distributed import SchedulerPlugin
from distributed.utils import sync

from arrayort.eps.registry import find_registered

ProviderState = tuple[str, Mapping[str, str], Sequence[int]]  # As a pickled session has it.


class Seats(SchedulerPlugin):  # type: ignore[misc]
    name = "arrayort-seats"
    idempotent = True

    async def start(self, scheduler: Any) -> None:
        self._scheduler = scheduler
        self._taken: dict[Hashable, dict[str, int]] = {}  # By host and devices, then by the worker's address.
        scheduler.handlers["arrayort_seat"] = self._seat

    def _seat(self, worker: str, devices: str) -> int:
        taken = self._taken.setdefault((self._scheduler.workers[worker].host, devices), {})
        return taken.setdefault(worker, next(seat for seat in count() if seat not in taken.values()))

    def remove_worker(self, scheduler: Any, worker: str, **kwargs: Any) -> None:
        for taken in self._taken.values():
            taken.pop(worker, None)


def seat_of(worker: Any, devices: str) -> int:
    return sync(worker.loop, worker.scheduler.arrayort_seat, worker=worker.address, devices=devices)


def seated(provider: ProviderState, seat_among: Callable[[str], int]) -> ProviderState:
    """Gives the provider this worker's GPU.

    Seat 0 keeps `device_id`; later seats take the next devices, wrapping round.
    """
    name, options, positions = provider
    registered = find_registered(name)
    listed = enumerate(registered.devices if registered else ())
    devices = [device for position, device in listed if position in positions or not positions]
    numbers = [device.ep_options["device_id"] for device in devices if "device_id" in device.ep_options]
    if len(numbers) < 2 or (first := options.get("device_id", numbers[0])) not in numbers:
        return provider
    # Workers whose CUDA_VISIBLE_DEVICES differ list other hardware, so each such worker has seat 0.
    seat = seat_among(repr([device.device for device in devices]))
    return name, {**options, "device_id": numbers[(numbers.index(first) + seat) % len(numbers)]}, positions
