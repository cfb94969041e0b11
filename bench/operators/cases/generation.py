"""Searches over small models, so that choosing the tokens shows, and the operators that decoding loops use."""

from typing import Any

import numpy as np
from numpy.random import Generator
from onnx import numpy_helper, parser

from bench.beam_search import gpt_decoder
from bench.operators.case import MICROSOFT, case
from bench.operators.inputs import Input, between, fed, floats, indices

_VOCABULARY = 8192
_CACHE = "float[rows,4,{},64]".format
_PRESENTS = f"{_CACHE('total')} present_key_self_0, {_CACHE('total')} present_value_self_0"
_LOGITS = f"float[rows,length,{_VOCABULARY}] logits"
# One layer without projections, in which each token's embedding is its query, key and value.
_LAYER = """
    x = Gather(embeddings, {tokens})
    own, present_key_self_0, present_value_self_0 =
        com.microsoft.MultiHeadAttention<num_heads=4, unidirectional=1>(x, x, x{past})
    heard = com.microsoft.MultiHeadAttention<num_heads=4>(own, {encoded}_key_cross_0, {encoded}_value_cross_0)
    sum = Add(own, heard)
    logits = MatMul(sum, head)
"""
_WHISPER_ENCODER = f"""
    encoder (float[rows,frames,256] encoder_input_ids, int32[rows,length] decoder_input_ids) => (
        {_LOGITS}, float[rows,frames,256] encoder_hidden_states, {_PRESENTS},
        {_CACHE("frames")} present_key_cross_0, {_CACHE("frames")} present_value_cross_0
    ) {{
        encoder_hidden_states = Tanh(encoder_input_ids)
        shape = Constant<value_ints=[0, 0, 4, 64]>()
        heads = Reshape(encoder_hidden_states, shape)
        present_key_cross_0 = Transpose<perm=[0, 2, 1, 3]>(heads)
        present_value_cross_0 = Neg(present_key_cross_0)
        {_LAYER.format(tokens="decoder_input_ids", past="", encoded="present")}
    }}
"""
_WHISPER_DECODER = f"""
    decoder (
        int32[rows,1] input_ids, {_CACHE("past")} past_key_self_0, {_CACHE("past")} past_value_self_0,
        {_CACHE("frames")} past_key_cross_0, {_CACHE("frames")} past_value_cross_0
    ) => ({_LOGITS}, {_PRESENTS}) {{
        {_LAYER.format(tokens="input_ids", past=', "", "", "", past_key_self_0, past_value_self_0', encoded="past")}
    }}
"""


def _gpt(rng: Generator) -> dict[str, Any]:
    return {"decoder": gpt_decoder(layers=2, heads=4, vocabulary=_VOCABULARY)}


def _whisper(rng: Generator) -> dict[str, Any]:
    shapes = {"embeddings": (_VOCABULARY, 256), "head": (256, _VOCABULARY)}
    weights = [numpy_helper.from_array(rng.standard_normal(shape, np.float32), name) for name, shape in shapes.items()]
    bodies = {"encoder": parser.parse_graph(_WHISPER_ENCODER), "decoder": parser.parse_graph(_WHISPER_DECODER)}
    for body in bodies.values():
        body.initializer.extend(weights)
    return {**bodies, "model_type": 2, "decoder_start_token_id": 2}


def _single(value: int) -> Input:
    return fed(np.array([value], np.int32))


_PROMPT, _LENGTHS = between(2, _VOCABULARY, 1, 8, dtype=np.int32), (_single(24), _single(23))
_BEAMS = _single(4), _single(1), fed(np.ones(1, np.float32))
_SEARCH: dict[str, Any] = {"domain": MICROSOFT, "eos_token_id": 1, "pad_token_id": 0, "label": "24 tokens of 8192"}
_STEP, _BUFFER = floats(4, 1, 768), floats(4, 12, 128, 64)

CASES = [
    case("GreedySearch", _PROMPT, *_LENGTHS, tables=_gpt, **_SEARCH),
    case("Sampling", _PROMPT, *_LENGTHS, tables=_gpt, top_p=0.9, is_random=True, **_SEARCH),
    case("BeamSearch", _PROMPT, *_LENGTHS, *_BEAMS, tables=_gpt, **_SEARCH),
    case("WhisperBeamSearch", floats(1, 100, 256), *_LENGTHS, *_BEAMS, tables=_whisper, **_SEARCH),
    case(
        "DecoderMaskedMultiHeadAttention",
        *(_STEP, _STEP, _STEP, None, None, _BUFFER, _BUFFER, _single(127), _single(4)),
        indices(4, 1, 4, 128, dtype=np.int32),
        domain=MICROSOFT,
        outputs=3,
        label="4 beams of 128 tokens, 12 heads",
        num_heads=12,
        past_present_share_buffer=1,
    ),
    case("NGramRepeatBlock", indices(12, 4, 128), floats(4, 50257), domain=MICROSOFT, ngram_size=3),
    case(
        "BifurcationDetector",
        *(indices(12, 128), indices(12, 32), fed(np.array([32], np.int64))),
        indices(12, 97),
        domain=MICROSOFT,
        outputs=2,
    ),
]
