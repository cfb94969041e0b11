"""Tiny random language models of the three families, inside a search operator."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from tests.ops.contrib.harness import DOMAIN, with_contrib

HEADS, SIZE, HIDDEN, VOCABULARY, FEATURES = 2, 4, 8, 14, 3
EOS, PAD, START = 4, 0, 5
GPT, T5, WHISPER = range(3)
INTEGER, FLOAT = TensorProto.INT32, TensorProto.FLOAT

_GREEDY = "input_ids max_length min_length repetition_penalty vocab_mask prefix_vocab_mask attention_mask"
_BEAM = (
    "input_ids max_length min_length num_beams num_return_sequences length_penalty repetition_penalty vocab_mask "
    "prefix_vocab_mask attention_mask decoder_input_ids logits_processor"
)
_INPUTS = {
    "GreedySearch": _GREEDY,
    "Sampling": f"{_GREEDY} presence_mask seed",
    "BeamSearch": _BEAM,
    "WhisperBeamSearch": f"{_BEAM} cross_qk_layer_head extra_decoding_ids temperature",
}


class Body:
    """A weight's values follow from its name and shape, so that two bodies can be parts of one model."""

    def __init__(self, name, vocabulary=VOCABULARY):
        self.graph, self.vocabulary = helper.make_graph([], name, [], []), vocabulary

    def input(self, name, dtype, *shape):
        self.graph.input.append(helper.make_tensor_value_info(name, dtype, shape))
        return name

    def output(self, name, value, *shape):
        self.node("Identity", value, outputs=[name])
        self.graph.output.append(helper.make_tensor_value_info(name, FLOAT, shape))

    def constant(self, array):
        name = f"{self.graph.name}.constant{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
        return name

    def weight(self, name, *shape, scale=0.6):
        return self.constant(np.random.default_rng([*name.encode(), *shape]).normal(0, scale, shape).astype(np.float32))

    def node(self, op_type, *inputs, outputs=1, **attributes):
        if isinstance(outputs, int):
            outputs = [f"{self.graph.name}.{len(self.graph.node)}.{position}" for position in range(outputs)]
        domain = DOMAIN if op_type.endswith("Attention") else ""
        self.graph.node.append(helper.make_node(op_type, inputs, outputs, domain=domain, **attributes))
        return outputs[0] if len(outputs) == 1 else outputs

    def embedded(self, name, ids, count=None):
        return self.node("Gather", self.weight(name, count or self.vocabulary, HIDDEN, scale=1), ids)

    def projected(self, name, x, rows=HIDDEN, columns=HIDDEN):
        return self.node("MatMul", x, self.weight(name, rows, columns))

    def give_logits(self, x):
        logits = self.projected("head", self.node("Tanh", x), columns=self.vocabulary)
        self.output("logits", logits, "rows", "length", self.vocabulary)


def gpt(name="decoder", layers=2, *, buffers=False):
    body = Body(name)
    ids, positions = (body.input(name, INTEGER, "rows", "length") for name in ("input_ids", "position_ids"))
    mask, presents = body.input("attention_mask", INTEGER, "rows", "total"), []
    x = body.node("Add", body.embedded("tokens", ids), body.embedded("positions", positions, 32))
    for layer in range(layers):
        past = body.input(f"past_{layer}", FLOAT, 2, "rows", HEADS, "past", SIZE)
        weights = body.weight(f"qkv{layer}", HIDDEN, 3 * HIDDEN), body.weight(f"bias{layer}", 3 * HIDDEN)
        shared = ("", "past_sequence_length") if buffers else ()
        settings = {"num_heads": HEADS, "unidirectional": 1, "past_present_share_buffer": int(buffers)}
        y, present = body.node("Attention", x, *weights, mask, past, *shared, outputs=2, **settings)
        x = body.node("Add", x, y)
        presents.append(present)
    if buffers:
        body.input("past_sequence_length", INTEGER, 1)
    body.give_logits(x)
    for layer, present in enumerate(presents):
        body.output(f"present_{layer}", present, 2, "rows", HEADS, "total", SIZE)
    return body.graph


def _decoded(body, ids, mask, pasts, encoded, counters=()):
    """One layer, which gives the logits. Returns its presents."""
    x = body.embedded("tokens", ids)
    qkv = [body.projected(name, x) for name in "qkv"]
    if counters:
        settings = {"num_heads": HEADS, "past_present_share_buffer": 1, "outputs": 3}
        y, *presents = body.node("DecoderMaskedMultiHeadAttention", *qkv, "", "", *pasts, *counters, **settings)
    else:
        settings = {"num_heads": HEADS, "unidirectional": 1, "outputs": 3}
        y, *presents = body.node("MultiHeadAttention", *qkv, "", "", "", *pasts, **settings)
    x = body.node("Add", x, y)
    y = body.node("MultiHeadAttention", body.projected("cross", x), *encoded, "", mask, num_heads=HEADS)
    body.give_logits(body.node("Add", x, y))
    return presents


def _give_caches(body, kind, caches):
    for part, cache in zip(("key", "value"), caches, strict=True):
        body.output(f"present_{part}_{kind}_0", cache, "rows", HEADS, f"{kind} length", SIZE)


def encoder(family, *, decodes=True, vocabulary=VOCABULARY):
    body, mask = Body("encoder", vocabulary), ""
    if family == T5:
        states = body.embedded("source", body.input("encoder_input_ids", INTEGER, "rows", "source"))
        mask = body.input("encoder_attention_mask", INTEGER, "rows", "source")
    else:
        features = body.input("encoder_input_ids", FLOAT, "rows", FEATURES, "source")
        states = body.projected("source", body.node("Transpose", features, perm=[0, 2, 1]), FEATURES)
    split = body.constant([0, 0, HEADS, SIZE])
    heads = [body.node("Reshape", body.projected(name, states), split) for name in ("cross key", "cross value")]
    encoded = [body.node("Transpose", x, perm=[0, 2, 1, 3]) for x in heads]
    if decodes:
        presents = _decoded(body, body.input("decoder_input_ids", INTEGER, "rows", "length"), mask, (), encoded)
        body.output("encoder_hidden_states", states, "rows", "source", HIDDEN)
        _give_caches(body, "self", presents)
    _give_caches(body, "cross", encoded)
    return body.graph


def decoder(family, *, buffers=False, whole=False, extras=(), vocabulary=VOCABULARY):
    """`extras` names the optional inputs that it takes. With `whole`, it takes all tokens and uses the last."""
    body = Body("decoder", vocabulary)
    ids = body.input("input_ids", INTEGER, "rows", "length" if whole else 1)
    if whole:
        ids = body.node("Slice", ids, *(body.constant([bound]) for bound in (-1, 1000, 1)))
    if "encoder_input_ids" in extras:
        body.input("encoder_input_ids", INTEGER, "rows", "source")
    mask = body.input("encoder_attention_mask", INTEGER, "rows", "source") if family == T5 else ""
    if "encoder_hidden_states" in extras:
        body.input("encoder_hidden_states", FLOAT, "rows", "source", HIDDEN)
    pasts, encoded = (
        [body.input(f"past_{part}_{kind}_0", FLOAT, "rows", HEADS, f"{kind} past", SIZE) for part in ("key", "value")]
        for kind in ("self", "cross")
    )
    shapes = {"past_sequence_length": [1], "beam_width": [1], "cache_indirection": ["batch", "beams", "longest"]}
    counters = [body.input(name, INTEGER, *shape) for name, shape in shapes.items() if buffers]
    _give_caches(body, "self", _decoded(body, ids, mask, pasts, encoded, counters))
    return body.graph


def search(op_type, settings, outputs=("sequences",), **attributes):
    """The model and its feeds. A Python number among the settings is fed as a vector of one."""
    arrays = {name: np.atleast_1d(value) for name, value in settings.items()}
    feeds = {name: x.astype(np.float32 if x.dtype.kind == "f" else np.int32) for name, x in arrays.items()}
    inputs = [f"{name}:" if name in feeds else "" for name in _INPUTS[op_type].split()]
    feeds = {f"{name}:": x for name, x in feeds.items()}
    attributes = {"eos_token_id": EOS, "pad_token_id": PAD} | attributes
    node = helper.make_node(op_type, inputs, outputs, domain=DOMAIN, **attributes)
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), [None] * x.ndim)
        for name, x in feeds.items()
    ]
    results = [helper.make_tensor_value_info(y, INTEGER if y == "sequences" else FLOAT, None) for y in outputs if y]
    graph = helper.make_graph([node], "search", declared, results)
    return with_contrib(helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 17)])), feeds
