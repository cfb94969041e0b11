"""The CUDA provider's options."""

import warnings
from collections.abc import Mapping
from typing import NamedTuple

from arrayort.errors import InvalidArgument

_SWITCHES = {"0": False, "false": False, "1": True, "true": True}
# ONNX Runtime's that mean nothing here, and the session's own setting, which every provider gets.
_WITHOUT_EFFECT = frozenset(
    (
        *(
            "arena_extend_strategy",
            "cudnn_conv1d_pad_to_nc1d",
            "cudnn_conv_algo_search",
            "cudnn_conv_use_max_workspace",
        ),
        *("do_copy_in_default_stream", "enable_cudnn", "enable_skip_layer_norm_strict_mode", "fuse_conv_bias"),
        *("gpu_external_alloc", "gpu_external_empty_cache", "gpu_external_free", "has_user_compute_stream"),
        *("sdpa_kernel", "tunable_op_enable", "tunable_op_max_tuning_duration_ms", "tunable_op_tuning_enable"),
        *("use_ep_level_unified_stream", "intra_op_num_threads"),
    )
)


class Options(NamedTuple):
    device_id: int = 0
    gpu_mem_limit: int = 0  # In bytes. Zero is no limit.
    user_compute_stream: int = 0  # The address of a cudaStream_t. Zero gives the session a stream of its own.
    use_tf32: bool = False
    prefer_nhwc: bool = False
    enable_cuda_graph: bool = False
    tuned: bool = True
    use_deterministic_compute: bool = False  # From the session.


def parsed(options: Mapping[str, str]) -> Options:
    if unknown := sorted(options.keys() - Options._fields - _WITHOUT_EFFECT):
        warnings.warn(f"the CUDA provider ignores the options {unknown}; it has {list(Options._fields)}", stacklevel=2)
    return Options._make(_value(name, options.get(name), default) for name, default in Options._field_defaults.items())


def _value(name: str, text: str | None, default: int) -> int:
    if text is None:
        return default
    if isinstance(default, bool):
        if text.lower() not in _SWITCHES:
            raise InvalidArgument(f"option {name} must be 0 or 1, not '{text}'")
        return _SWITCHES[text.lower()]
    if not text.isdecimal() or int(text) >= 2**64:
        raise InvalidArgument(f"option {name} must be a whole number from 0 to 2**64 - 1, not '{text}'")
    return int(text)
