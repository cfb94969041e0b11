"""GreedySearch, Sampling, BeamSearch and WhisperBeamSearch."""

from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from arrayort.array.checks import check_position
from arrayort.array.protocol import Array, ArrayModule
from arrayort.errors import Fail
from arrayort.ops.checks.arguments import scalar
from arrayort.ops.checks.generation import Family, check_beams
from arrayort.ops.contrib.domain import contrib
from arrayort.ops.contrib.generation.beams import BeamSearch
from arrayort.ops.contrib.generation.decoding import Model
from arrayort.ops.contrib.generation.greedy import NucleusSampler, generated
from arrayort.ops.contrib.generation.rules import Rules, Timestamps
from arrayort.ops.control_flow import Body

T = TypeVar("T", int, float)

_TIMESTAMP_RULES = 1  # A value of the input logits_processor.
_GREEDY_SETTINGS = ("max_length", "min_length", "repetition_penalty")
_BEAM_SETTINGS = (
    *_GREEDY_SETTINGS,
    *("num_beams", "num_return_sequences", "length_penalty", "logits_processor", "temperature"),
)


@contrib("GreedySearch", host=_GREEDY_SETTINGS)
def greedy_search(
    xp: ArrayModule,
    input_ids: Array,
    max_length: int,
    min_length: int | None = None,
    repetition_penalty: float | None = None,
    vocab_mask: Array | None = None,
    prefix_vocab_mask: Array | None = None,
    attention_mask: Array | None = None,
    *,
    decoder: Body,
    encoder: Body | None = None,
    init_decoder: Body | None = None,
    eos_token_id: int,
    pad_token_id: int,
    decoder_start_token_id: int = -1,
    model_type: int = 0,
    no_repeat_ngram_size: int = 0,
    vocab_size: int = -1,
) -> Array:
    model = Model(Family(model_type), decoder, encoder, init_decoder, pad_token_id, decoder_start_token_id, vocab_size)
    decoding = model.decoding(xp, input_ids, attention_mask, None, 1, scalar("max_length", max_length))
    rules = _rules(
        xp, eos_token_id, min_length, repetition_penalty, no_repeat_ngram_size, vocab_mask, prefix_vocab_mask
    )
    return xp.asarray(generated(decoding, rules, lambda scores: scores.argmax(1))[0])


@contrib("Sampling", host=(*_GREEDY_SETTINGS, "seed"))
def sampling(
    xp: ArrayModule,
    input_ids: Array,
    max_length: int,
    min_length: int | None = None,
    repetition_penalty: float | None = None,
    vocab_mask: Array | None = None,
    prefix_vocab_mask: Array | None = None,
    attention_mask: Array | None = None,
    presence_mask: Array | None = None,
    seed: int | None = None,
    *,
    decoder: Body,
    encoder: Body | None = None,
    init_decoder: Body | None = None,
    eos_token_id: int,
    pad_token_id: int,
    decoder_start_token_id: int = -1,
    model_type: int = 0,
    no_repeat_ngram_size: int = 0,
    vocab_size: int = -1,
    temperature: float = 1.0,
    top_p: float = 0.0,
    filter_value: float = -1e20,
    min_tokens_to_keep: int = 0,
    presence_penalty: float = 0.0,
    custom: int = 0,
) -> tuple[Array, Array]:
    """Equal inputs give equal tokens: without a seed, the seed is 0."""
    model = Model(Family(model_type), decoder, encoder, init_decoder, pad_token_id, decoder_start_token_id, vocab_size)
    decoding = model.decoding(xp, input_ids, attention_mask, None, 1, scalar("max_length", max_length))
    rules = replace(
        _rules(xp, eos_token_id, min_length, repetition_penalty, no_repeat_ngram_size, vocab_mask, prefix_vocab_mask),
        temperature=temperature,
        presence_mask=_on_host(xp, presence_mask),
        presence_penalty=presence_penalty,
    )
    if (state := _setting("seed", seed, 0)) < 0:
        raise Fail(f"seed must not be negative, but is {state}")
    sampler = NucleusSampler(top_p, min_tokens_to_keep, filter_value, bool(custom), state)
    sequences, filtered = generated(decoding, rules, sampler)
    return xp.asarray(sequences), xp.asarray(filtered.astype(decoding.dtype, copy=False))


@contrib("BeamSearch", host=_BEAM_SETTINGS)
def beam_search(
    xp: ArrayModule,
    input_ids: Array,
    max_length: int,
    min_length: int | None,
    num_beams: int,
    num_return_sequences: int,
    length_penalty: float | None = None,
    repetition_penalty: float | None = None,
    vocab_mask: Array | None = None,
    prefix_vocab_mask: Array | None = None,
    attention_mask: Array | None = None,
    decoder_input_ids: Array | None = None,
    logits_processor: int | None = None,
    cross_qk_layer_head: Array | None = None,
    extra_decoding_ids: Array | None = None,
    temperature: float | None = None,
    *,
    decoder: Body,
    encoder: Body | None = None,
    init_decoder: Body | None = None,
    eos_token_id: int,
    pad_token_id: int,
    decoder_start_token_id: int = -1,
    model_type: int = 0,
    no_repeat_ngram_size: int = 0,
    vocab_size: int = -1,
    early_stopping: int = 0,
    translate_token_id: int | None = None,
    transcribe_token_id: int | None = None,
    start_of_lm_token_id: int | None = None,
    no_speech_token_id: int = -1,
    no_timestamps_token_id: int | None = None,
    beginning_timestamp_token_id: int | None = None,
    decoder_output_cross_qk: int = 0,
    output_count: int,
) -> tuple[Array | None, ...]:
    """WhisperBeamSearch is the same operator, with the last three inputs, the last two outputs and more attributes."""
    beams, returned = scalar("num_beams", num_beams), scalar("num_return_sequences", num_return_sequences)
    check_beams(beams, returned)
    model = Model(Family(model_type), decoder, encoder, init_decoder, pad_token_id, decoder_start_token_id, vocab_size)
    decoding = model.decoding(xp, input_ids, attention_mask, decoder_input_ids, beams, scalar("max_length", max_length))
    rules = replace(
        _rules(xp, eos_token_id, min_length, repetition_penalty, no_repeat_ngram_size, vocab_mask, prefix_vocab_mask),
        temperature=_setting("temperature", temperature, 1.0),
        forced_tokens=_on_host(xp, extra_decoding_ids),
    )
    if model.family is Family.WHISPER and _setting("logits_processor", logits_processor, 0) == _TIMESTAMP_RULES:

        def special(token: int | None, offset: int) -> int:
            """Older files name no tokens. Whisper's tokenizers before large-v3 have each at a fixed distance."""
            return eos_token_id + offset if token is None else token

        never = special(no_timestamps_token_id, 106), special(start_of_lm_token_id, 103)
        in_prompt = decoder_start_token_id, special(translate_token_id, 101), special(transcribe_token_id, 102)
        rules = replace(rules, timestamps=Timestamps(special(beginning_timestamp_token_id, 107), never, in_prompt))
    penalty = _setting("length_penalty", length_penalty, 1.0)
    found = BeamSearch(decoding, rules, returned, penalty, early_stopping == 1, output_count > 2).run()
    scores: list[Array | None] = [found.sequence_scores, found.token_scores]
    if output_count > 4:
        check_position("no_speech_token_id", no_speech_token_id, found.first_scores.shape[1])
        scores += [None, np.exp(found.first_scores[:, no_speech_token_id])]
    floats = (x if x is None else xp.asarray(x.astype(decoding.dtype, copy=False)) for x in scores)
    return xp.asarray(found.sequences), *floats


contrib("WhisperBeamSearch", host=_BEAM_SETTINGS)(partial(beam_search, model_type=Family.WHISPER))


def _setting(name: str, value: T | None, default: T) -> T:
    return default if value is None else scalar(name, value)


def _on_host(xp: ArrayModule, x: Array | None) -> Array | None:
    return None if x is None else xp.to_host(x)


def _rules(
    xp: ArrayModule,
    eos: int,
    min_length: int | None,
    repetition_penalty: float | None,
    ngram_size: int,
    vocab_mask: Array | None,
    prefix_vocab_mask: Array | None,
) -> Rules:
    """Those that all searches have."""
    shortest, penalty = _setting("min_length", min_length, 0), _setting("repetition_penalty", repetition_penalty, 1.0)
    return Rules(eos, shortest, penalty, ngram_size, _on_host(xp, vocab_mask), _on_host(xp, prefix_vocab_mask))
