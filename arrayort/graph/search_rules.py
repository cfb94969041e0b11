"""How types pass into and out of the bodies of ONNX Runtime's searches, such as BeamSearch."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from arrayort import errors
from arrayort.array.dtypes import FLOAT_TYPES, INT32
from arrayort.array.protocol import DType
from arrayort.graph.ir import Graph, Node, Value
from arrayort.graph.types import ValueType, conflict, type_name
from arrayort.ops.checks.generation import DecoderInputs, Family, checked_family, decoder_inputs
from arrayort.ops.contrib.input_types import check_input_types
from arrayort.ops.registry import Type

_Infer: TypeAlias = Callable[[Node, Graph, Sequence[ValueType]], list[ValueType]]

# The rank of each of a search's outputs. The first output holds tokens, and the others hold scores.
SEARCH_OUTPUTS = {
    "BeamSearch": (3, 2, 4),
    "GreedySearch": (2,),
    "Sampling": (2, 2),
    "WhisperBeamSearch": (3, 2, 4, 5, 1),
}
_CROSS_QK = 3


def infer_search(node: Node, infer: _Infer) -> list[ValueType]:
    """A body's inputs keep their declared element types, and only those declared sizes that a search relies on."""
    family = _checked_node(node)
    parameters = list(node.bodies["decoder"].inputs.values())
    inputs = decoder_inputs(family, [value.dtype == INT32 for value in parameters])
    if (dtype := parameters[inputs.integers].dtype) is None or dtype not in FLOAT_TYPES:
        raise errors.InvalidGraph(f"its decoder's caches must be floats, not {dtype}")
    for name, body in node.bodies.items():
        if name == "encoder":
            given, least_outputs = _encoder_types(node, family, inputs)
        else:
            given, least_outputs = _decoder_types(body, family, inputs, dtype), 1 + inputs.own_caches
        for value, expected in zip(body.inputs.values(), given, strict=False):
            if conflict(value.type, expected):
                raise errors.InvalidGraph(f"input {value.name!r} of its {name} must be {type_name(expected)}")
        outputs = infer(node, body, given)
        # Whisper's decoder may also give its attention scores.
        if len(outputs) < least_outputs or (name == "encoder" and len(outputs) > least_outputs):
            raise errors.InvalidGraph(f"its {name} has {len(outputs)} outputs, but needs {least_outputs}")
        for position, output in enumerate(outputs[:least_outputs]):
            if conflict(output, Type(dtype)):
                raise errors.InvalidGraph(f"output {position} of its {name} is {type_name(output)}, not {dtype}")
    ranks = SEARCH_OUTPUTS[node.op_type]
    return [Type(dtype if position else INT32, (None,) * rank) for position, rank in enumerate(ranks)]


def _checked_node(node: Node) -> Family:
    default = Family.WHISPER if node.op_type == "WhisperBeamSearch" else Family.GPT
    family = checked_family(node.attributes.get("model_type", default), list(node.bodies))
    for name in ("eos_token_id", "pad_token_id"):
        if name not in node.attributes:
            raise errors.InvalidGraph(f"attribute {name!r} is missing")
        if node.attributes[name] < 0:
            raise errors.Fail(f"{name} must not be negative, but is {node.attributes[name]}")
    if containers := [value.container for value in node.operands if value and value.container]:
        raise errors.InvalidGraph(f"it takes tensors, not {type_name(containers[0])}")
    dtypes = [None if value is None else value.dtype for value in node.operands]
    check_input_types(node.domain, node.op_type, dtypes)
    if family is not Family.WHISPER and dtypes[0] is not None and dtypes[0] != INT32:
        raise errors.InvalidGraph(f"input_ids must be int32, not {dtypes[0]}")
    if family is Family.WHISPER and any(value.name for value in node.outputs[_CROSS_QK : _CROSS_QK + 1]):
        raise errors.NotImplemented("the output cross_qk is not implemented")
    return family


def _decoder_types(body: Graph, family: Family, inputs: DecoderInputs, dtype: DType) -> list[Type]:
    parameters = list(body.inputs.values())
    if len(parameters) != sum(inputs):
        raise errors.InvalidGraph(f"its two decoders have {len(parameters)} and {sum(inputs)} inputs")
    takes_one_token = family is not Family.GPT and (parameters[0].shape or ())[1:] == (1,)
    types = [Type(INT32, (None, 1 if takes_one_token else None))]
    types += [Type(INT32, (None, None))] * (inputs.integers - 1) + [Type(dtype, (None,) * 3)] * inputs.encoder_states
    caches = parameters[len(types) : len(types) + inputs.own_caches + inputs.encoder_caches]
    types += [_cache_type(value, family, dtype) for value in caches]
    return types + [Type(INT32, (1,)), Type(INT32, (1,)), Type(INT32, (None,) * 3)][: inputs.counters]


def _cache_type(value: Value, family: Family, dtype: DType) -> Type:
    """The type of a decoder's cache. GPT starts with empty caches, whose sizes only the declaration can tell."""
    leading = (2,) if family is Family.GPT else ()
    declared = value.shape if value.shape is not None and value.rank == len(leading) + 4 else (None,) * 4
    heads, size = (size if isinstance(size, int) and size > 0 else None for size in (declared[-3], declared[-1]))
    if family is Family.GPT and None in (heads, size):
        raise errors.InvalidGraph(
            f"its decoder's input {value.name!r} must be declared as [2, batch, heads, length, head size], "
            "with numbers for the heads and their size"
        )
    return Type(dtype, (*leading, None, heads, None, size))


def _encoder_types(node: Node, family: Family, inputs: DecoderInputs) -> tuple[list[Type], int]:
    """The encoder's input types, and the number of its outputs. An encoder that takes the prompt also decodes it."""
    tokens, source = Type(INT32, (None, None)), node.operands[0]
    sources = [tokens, tokens] if family is Family.T5 else [Type(source.dtype if source else None, (None,) * 3)]
    if len(node.bodies["encoder"].inputs) == len(sources) and not inputs.encoder_states:
        return sources, inputs.encoder_caches
    return [*sources, tokens], 2 + inputs.own_caches + inputs.encoder_caches
