"""Searches inside the graph give ONNX Runtime's tokens and scores."""

import threading
from pathlib import Path

import numpy as np
import onnx
import pytest

import arrayort
from arrayort import errors
from tests.ops.contrib.harness import check, check_refused, one_node, run, run_peer
from tests.ops.contrib.searches import (
    FEATURES,
    GPT,
    PAD,
    START,
    T5,
    VOCABULARY,
    WHISPER,
    decoder,
    encoder,
    gpt,
    search,
)
from tests.support import assert_same, floats, peer, session

SCORED = ("sequences", "sequences_scores", "scores")
MASKED = "DecoderMaskedMultiHeadAttention"
BEAMS = {
    "input_ids": [[1, 2]],
    "max_length": 8,
    "min_length": 0,
    "num_beams": 2,
    "num_return_sequences": 2,
    "length_penalty": 1.0,
}
SPECIAL_TOKENS = {
    "translate_token_id": 6,
    "transcribe_token_id": 7,
    "start_of_lm_token_id": 8,
    "no_timestamps_token_id": 9,
    "beginning_timestamp_token_id": 10,
}


def t5_bodies():
    return {"encoder": encoder(T5), "decoder": decoder(T5), "model_type": T5, "decoder_start_token_id": START}


def drawn(rng, **choices):
    """About half of them."""
    return {name: value for name, value in choices.items() if rng.random() < 0.5}


def common_settings(rng, vocabulary=VOCABULARY):
    batch, length = rng.integers(1, 4), rng.integers(1, 5)
    ids = rng.integers(1, vocabulary, (batch, length))
    ids[np.arange(length) < rng.integers(0, length, (batch, 1))] = PAD
    mask = rng.random((batch, length)) < 0.8
    mask[:, 0] = mask[:, -1] = True
    settings = {"input_ids": ids, "max_length": length + rng.integers(2, 12)} | drawn(
        rng,
        min_length=length + 1,
        repetition_penalty=rng.uniform(0.7, 2),
        vocab_mask=rng.permutation(vocabulary) > 1,
        prefix_vocab_mask=rng.permuted(np.tile(np.arange(vocabulary), (batch, 1)), axis=1) > 1,
        attention_mask=mask,
    )
    return settings, drawn(rng, no_repeat_ngram_size=int(rng.integers(2, 4)))


def beam_settings(rng, vocabulary=VOCABULARY):
    settings, attributes = common_settings(rng, vocabulary)
    beams = rng.integers(1, 5)
    settings |= {"num_beams": beams, "num_return_sequences": rng.integers(1, beams + 1)}
    # ONNX Runtime fails without these two, though they are optional.
    return {"min_length": 0, "length_penalty": rng.uniform(0, 2)} | settings, attributes | drawn(rng, early_stopping=1)


def results(model, feeds):
    return session(model, native=False).run(None, feeds)


def assert_agrees(model, feeds, *, native=False):
    actual, expected = session(model, native=native).run(None, feeds), peer(model).run(None, feeds)
    if len(actual) > 2:  # ONNX Runtime leaves arbitrary scores for an entry that has ended.
        is_scored = actual[2].any((2, 3))
        assert is_scored[0].all()
        expected[2][~is_scored] = 0
    if actual[0].ndim == 2:  # A greedy search there writes nothing once all entries have ended.
        expected[0][:, np.flatnonzero((actual[0] != PAD).any(0))[-1] + 2 :] = PAD
    assert_same(actual, expected, 1e-4, 1e-4)


@pytest.mark.parametrize("seed", range(8))
def test_greedy_search(seed):
    settings, attributes = common_settings(rng := np.random.default_rng(seed))
    attributes |= drawn(rng, init_decoder=gpt("first"))
    assert_agrees(*search("GreedySearch", settings, decoder=gpt(), **attributes))


@pytest.mark.parametrize("seed", range(14))
def test_sampling(seed):
    settings, attributes = common_settings(rng := np.random.default_rng(seed))
    settings |= drawn(rng, seed=rng.integers(2**31))
    attributes |= drawn(rng, temperature=rng.uniform(0.5, 2), min_tokens_to_keep=3, custom=1)
    assert_agrees(*search("Sampling", settings, decoder=gpt(), top_p=rng.uniform(0.3, 1), **attributes))


def test_the_presence_penalty_lowers_the_marked_scores():
    marked = np.random.default_rng(0).integers(0, 2, (2, VOCABULARY))
    settings, outputs = {"input_ids": [[1, 2], [3, 2]], "max_length": 3}, ("sequences", "filtered_logits")
    attributes = {"decoder": gpt(), "top_p": 1.0, "presence_penalty": 2.0}
    _, plain = results(*search("Sampling", settings, outputs, **attributes))
    _, lowered = results(*search("Sampling", settings | {"presence_mask": marked}, outputs, **attributes))
    np.testing.assert_allclose(plain - lowered, 2 * marked, atol=1e-5)


@pytest.mark.parametrize("seed", range(20))
def test_beam_search_of_gpt(seed):
    settings, attributes = beam_settings(rng := np.random.default_rng(seed))
    attributes |= drawn(rng, init_decoder=gpt("first"))
    assert_agrees(*search("BeamSearch", settings, SCORED, decoder=gpt(), **attributes))


@pytest.mark.parametrize("seed", range(14))
def test_beam_search_of_t5(seed):
    settings, attributes = beam_settings(rng := np.random.default_rng(seed))
    decodes = bool(seed % 2)
    extras = drawn(rng, encoder_input_ids=True, encoder_hidden_states=True) if decodes else ()
    bodies = {"encoder": encoder(T5, decodes=decodes), "decoder": decoder(T5, extras=extras, **drawn(rng, whole=True))}
    attributes |= {"model_type": T5, "decoder_start_token_id": START}
    assert_agrees(*search("BeamSearch", settings, SCORED, **bodies, **attributes))


def whisper(rng, vocabulary=VOCABULARY, **options):
    settings, attributes = beam_settings(rng, vocabulary)
    settings.pop("attention_mask", None)
    prompt = settings["input_ids"]
    settings["input_ids"] = rng.standard_normal((len(prompt), FEATURES, 5))
    settings |= drawn(rng, decoder_input_ids=prompt, logits_processor=1, temperature=rng.uniform(0.5, 1))
    attributes["encoder"] = encoder(WHISPER, vocabulary=vocabulary)
    attributes["decoder"] = decoder(WHISPER, vocabulary=vocabulary, **options)
    return settings, attributes | SPECIAL_TOKENS | {"decoder_start_token_id": START, "model_type": WHISPER}


@pytest.mark.parametrize("seed", range(14))
def test_whisper_beam_search(seed):
    rng = np.random.default_rng(seed)
    settings, attributes = whisper(rng, (20, 70)[seed % 2], **drawn(rng, extras=["encoder_hidden_states"]))
    assert_agrees(*search("WhisperBeamSearch", settings, SCORED, **attributes))


def test_each_entry_of_a_batch_stops_when_it_does_in_onnxruntime():
    model, feeds = search("BeamSearch", BEAMS | {"max_length": 20}, SCORED[:2], decoder=gpt())
    ours, theirs = session(model, native=False), peer(model)
    for ids in np.random.default_rng(0).integers(1, VOCABULARY, (12, 5, 3), np.int32):
        assert_same(ours.run(None, feeds | {"input_ids:": ids}), theirs.run(None, feeds | {"input_ids:": ids}), 1e-4)


@pytest.mark.parametrize("family", [GPT, T5, WHISPER])
@pytest.mark.parametrize("seed", range(3))
def test_caches_that_are_buffers_give_the_same_tokens(family, seed):
    """ONNX Runtime's CPU provider runs such bodies wrongly or not at all, so it gets the plain ones."""
    rng = np.random.default_rng(seed)
    settings, attributes = whisper(rng) if family == WHISPER else beam_settings(rng)
    if family == T5:
        attributes |= {"encoder": encoder(T5, decodes=seed % 2), "model_type": T5, "decoder_start_token_id": START}
    op_type = "WhisperBeamSearch" if family == WHISPER else "BeamSearch"
    plain, buffered = (
        search(op_type, settings, SCORED[:2], **attributes | {"decoder": body})
        for body in (gpt(buffers=b) if family == GPT else decoder(family, buffers=b) for b in (False, True))
    )
    assert_same(results(*buffered), peer(plain[0]).run(None, plain[1]), 1e-4)


def test_whisper_takes_forced_tokens_and_tells_the_probability_of_silence():
    settings = BEAMS | {"input_ids": floats(2, FEATURES, 5)}
    attributes = {"encoder": encoder(WHISPER), "decoder": decoder(WHISPER), "decoder_start_token_id": START}
    model, feeds = search("WhisperBeamSearch", settings, SCORED, model_type=WHISPER, **attributes)
    first_scores = peer(model).run(None, feeds)[2][0, :, 0]
    settings |= {"extra_decoding_ids": [[7, 1, 2], [3, -1, -1]]}
    outputs = "sequences", "", "", "", "silence"
    tokens, silence = results(*search("WhisperBeamSearch", settings, outputs, no_speech_token_id=9, **attributes))
    assert (tokens[0, 0, :4].tolist(), tokens[1, 0, :2].tolist()) == ([START, 7, 1, 2], [START, 3])
    np.testing.assert_allclose(silence, np.exp(first_scores[:, 9]), rtol=1e-4)


def test_vocab_size_leaves_out_the_last_logits():
    settings = {"input_ids": [[1, 2], [3, 2]], "max_length": 12, "min_length": 11}
    model, feeds = search("GreedySearch", settings | {"vocab_mask": np.arange(VOCABULARY) < 6}, decoder=gpt())
    assert_same(results(*search("GreedySearch", settings, decoder=gpt(), vocab_size=6)), peer(model).run(None, feeds))


@pytest.mark.parametrize("native", [False, True])
def test_a_model_from_onnxruntimes_converter(native):
    """scripts/make_beam_search_model.py made it, with the option --output_sequences_scores."""
    model = onnx.load(Path(__file__).with_name("gpt2_beam_search.onnx"))
    ids = [[3, 3, 11, 40], [9, 27, 5, 60]]
    settings = BEAMS | {"input_ids": ids, "num_beams": 4, "max_length": 16, "repetition_penalty": 1.2}
    feeds = {name.rstrip(":"): x for name, x in search("BeamSearch", settings)[1].items()}
    assert_agrees(model, feeds, native=native)


@pytest.mark.parametrize("bodies", [{"decoder": gpt(), "init_decoder": gpt("first")}, t5_bodies()])
def test_a_saved_search_runs_in_both_runtimes(bodies, tmp_path):
    model, feeds = search("BeamSearch", BEAMS, SCORED[:2], **bodies)
    options = arrayort.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "saved.onnx")
    arrayort.InferenceSession(model, options, [("CPUExecutionProvider", {"native": "0"})])
    saved = onnx.load(options.optimized_model_filepath)
    assert_agrees(saved, feeds)
    assert_same(results(saved, feeds), results(model, feeds), 1e-4)


def test_a_search_can_be_terminated():
    model, feeds = search("BeamSearch", BEAMS | {"max_length": 10**6, "min_length": 10**6}, **t5_bodies())
    running, options = session(model, native=False), arrayort.RunOptions()
    threading.Timer(0.05, setattr, (options, "terminate", True)).start()
    with pytest.raises(errors.Fail, match="terminate"):
        running.run(None, feeds, options)


@pytest.mark.parametrize(
    ("settings", "error", "text"),
    [
        ({"max_length": 2}, errors.Fail, "must be greater than the prompt's length"),
        ({"max_length": 2**31 - 1, "num_beams": 2**20}, errors.Fail, "ARRAYORT_MAX_TENSOR_BYTES"),
        ({"num_return_sequences": 3}, errors.Fail, "must be from 1 to num_beams"),
        ({"num_beams": [2, 2]}, errors.InvalidArgument, "num_beams must be a single value"),
        ({"repetition_penalty": 0.0}, errors.Fail, "repetition_penalty must be greater than 0"),
        ({"vocab_mask": [1, 1]}, errors.InvalidArgument, "vocab_mask has shape"),
        ({"attention_mask": [[1]]}, errors.InvalidArgument, "attention_mask has shape"),
        ({"input_ids": np.zeros((1, 0), int)}, errors.InvalidArgument, "empty"),
        ({"input_ids": [[-1]], "repetition_penalty": 2.0}, errors.InvalidArgument, "a token of the prompt"),
        ({"input_ids": [[1.0]]}, errors.InvalidGraph, "input_ids must be int32"),
    ],
)
def test_bad_inputs(settings, error, text):
    with pytest.raises(error, match=text):
        results(*search("BeamSearch", BEAMS | settings, decoder=gpt(layers=1)))


@pytest.mark.parametrize(
    ("attributes", "error", "text"),
    [
        ({"model_type": 3}, errors.InvalidGraph, "model_type must be"),
        ({"model_type": T5}, errors.InvalidGraph, "needs the graphs"),
        ({"decoder": decoder(T5)}, errors.InvalidGraph, "a GPT decoder takes 3 int32 inputs"),
        ({"init_decoder": gpt(layers=1)}, errors.InvalidGraph, "its two decoders have 4 and 5 inputs"),
        ({"eos_token_id": None}, errors.InvalidGraph, "'eos_token_id' is missing"),
        ({"vocab_size": 99}, errors.InvalidArgument, "cannot choose among 99 tokens"),
        (t5_bodies() | {"decoder_start_token_id": None}, errors.Fail, "decoder_start_token_id is missing"),
    ],
)
def test_bad_attributes(attributes, error, text):
    with pytest.raises(error, match=text):
        results(*search("BeamSearch", BEAMS, **{"decoder": gpt()} | attributes))


def test_cross_qk_is_refused_at_load():
    bodies = {"encoder": encoder(WHISPER), "decoder": decoder(WHISPER)}
    model, _ = search("WhisperBeamSearch", BEAMS | {"input_ids": floats(1, FEATURES, 5)}, (*SCORED, "qk"), **bodies)
    with pytest.raises(errors.NotImplemented, match="cross_qk"):
        session(model)


def assert_node_agrees(op_type, *inputs, **options):
    assert_same(run(op_type, *inputs, **options), run_peer(op_type, *inputs, **options), 1e-4, 1e-5)


@pytest.mark.parametrize("seed", range(16))
def test_decoder_masked_attention_to_its_own_tokens(seed):
    rng = np.random.default_rng(seed)
    beams, past = rng.integers(1, 4), rng.integers(1, 6)
    rows, options = 2 * beams, drawn(rng, scale=0.3, mask_filter_value=-2.0)
    others = drawn(
        rng,
        mask=rng.integers(0, 2, (rows, past + 1), np.int32),
        attention_bias=floats(rows if beams == 1 else 1, 2, 1, past + 1),  # With beams, ONNX Runtime reads only one.
        bias=floats(24),
    )
    counters = [np.int32([past]), None, None]
    if beams > 1:
        counters[1:] = np.int32([beams]), rng.integers(0, beams, (2, beams, 6), np.int32)
    inputs = [floats(rows, 1, 8, seed=part) for part in range(3)] + [others.get("mask"), others.get("attention_bias")]
    inputs += [floats(rows, 2, 6, 4, seed=part) for part in range(2)] + [*counters, others.get("bias")]
    options |= {"num_heads": 2, "past_present_share_buffer": 1, "outputs": (0, 1, 2)}
    assert_node_agrees(MASKED, *inputs, **options)
    packed = run(MASKED, np.concatenate(inputs[:3], 2), None, None, *inputs[3:], **options)
    assert_same(packed, run(MASKED, *inputs, **options))


def test_decoder_masked_attention_to_an_encoder():
    inputs = floats(3, 1, 8), floats(3, 2, 5, 4), floats(3, 2, 5, 4, seed=1)
    check(MASKED, *inputs, np.int32(floats(3, 5) > -1), *[None] * 6, floats(24), num_heads=2)
    model, feeds = one_node(MASKED, *inputs, num_heads=2, output_qk=1, outputs=(0, 3))
    model.graph.output[1].type.tensor_type.elem_type = onnx.TensorProto.FLOAT  # ONNX Runtime cannot infer the type.
    assert_same(results(model, feeds), peer(model).run(None, feeds), 1e-4)
    check_refused(errors.InvalidArgument, "query has shape", MASKED, floats(3, 2, 8), *inputs[1:], num_heads=2)


@pytest.mark.parametrize("size", [1, 2, 3, 7, 9])
def test_ngram_repeat_block(size):
    ids = np.random.default_rng(size).integers(0, 3, (6, 7))
    assert_node_agrees("NGramRepeatBlock", ids, floats(6, 4), ngram_size=size)


@pytest.mark.parametrize(("least", "most"), [(1, 1), (1, 3), (2, 4)])
@pytest.mark.parametrize("predicts", [False, True])
def test_bifurcation_detector(least, most, predicts):
    rng, sizes = np.random.default_rng(most), {"min_ngram_size": least, "max_ngram_size": most}
    inputs = np.arange(8), np.arange(2), np.array([3]), *[np.arange(6)] * predicts
    model, feeds = one_node("BifurcationDetector", *inputs, outputs=(0, 1), **sizes)
    ours, theirs = session(model, native=False), peer(model)
    for _ in range(60):
        feeds |= {name: rng.integers(0, 3, x.shape) for name, x in feeds.items() if name != "x2"}
        assert_same(ours.run(None, feeds), theirs.run(None, feeds))
