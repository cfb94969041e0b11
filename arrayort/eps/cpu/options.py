"""The CPU provider's options, among them those that come from the session's."""

from collections.abc import Mapping
from typing import NamedTuple, Self

from arrayort.errors import InvalidArgument

_SWITCH = {"1": True, "true": True, "0": False, "false": False}


class CpuOptions(NamedTuple):
    native: bool
    bfloat16: bool
    winograd: bool
    threads: int  # 0 for all.

    @classmethod
    def parsed(cls, given: Mapping[str, str]) -> Self:
        precision = given.get("precision", "float32")
        if precision not in ("float32", "bfloat16"):
            raise InvalidArgument(f"the option 'precision' must be 'float32' or 'bfloat16', not {precision!r}")
        return cls(
            native=_switch(given, "native", default=True),
            bfloat16=precision == "bfloat16",
            winograd=_switch(given, "winograd", default=True),
            threads=int(given.get("intra_op_num_threads", 0)),
        )


def _switch(given: Mapping[str, str], name: str, *, default: bool) -> bool:
    if name not in given:
        return default
    if given[name].lower() not in _SWITCH:
        raise InvalidArgument(f"the option {name!r} must be '0' or '1', not {given[name]!r}")
    return _SWITCH[given[name].lower()]
