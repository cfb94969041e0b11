"""The bodies and the settings of GreedySearch, Sampling, BeamSearch and WhisperBeamSearch."""

from collections.abc import Sequence
from enum import IntEnum
from itertools import groupby
from typing import NamedTuple

from arrayort.errors import Fail, InvalidArgument, InvalidGraph
from arrayort.ops.checks import Shape
from arrayort.ops.checks.layouts import check_layout


class Family(IntEnum):
    """The values of the attribute `model_type`."""

    GPT = 0
    T5 = 1
    WHISPER = 2


class DecoderInputs(NamedTuple):
    """How many inputs of each kind a decoder has, in their order."""

    integers: int  # The tokens. Then GPT's positions and mask, or T5's encoder tokens, if any, and encoder mask.
    encoder_states: int  # 0 or 1.
    own_caches: int  # Keys and values of the tokens so far.
    encoder_caches: int  # Keys and values of the encoder's states.
    counters: int  # None, or the used length of caches that are buffers, and perhaps beam width and cache indirection.

    @property
    def has_indirection(self) -> bool:
        return self.counters == 3


_INTEGER_INPUTS = {Family.GPT: (3,), Family.T5: (2, 3), Family.WHISPER: (1,)}


def checked_family(model_type: int, bodies: Sequence[str]) -> Family:
    """The node has the graphs that its family needs, and no other."""
    if model_type not in tuple(Family):
        raise InvalidGraph(f"model_type must be 0 (GPT), 1 (T5) or 2 (Whisper), not {model_type}")
    family = Family(model_type)
    needed, optional = (["decoder"], {"init_decoder"}) if family is Family.GPT else (["decoder", "encoder"], set())
    if sorted(set(bodies) - optional) != needed:
        raise InvalidGraph(f"model_type {model_type} needs the graphs {needed}, but it has {sorted(bodies)}")
    return family


def decoder_inputs(family: Family, are_integers: Sequence[bool]) -> DecoderInputs:
    """Tells a decoder's inputs apart by which are int32. Their names do not count."""
    runs = [len(list(run)) for _, run in groupby(are_integers)]
    if len(runs) in (2, 3) and are_integers[0]:
        integers, floats, counters = (*runs, 0)[:3]
        layers, states = (floats, 0) if family is Family.GPT else divmod(floats, 4)
        if integers in _INTEGER_INPUTS[family] and layers and states < 2 and counters in (0, 1, 3):
            own, encoder = (layers, 0) if family is Family.GPT else (2 * layers, 2 * layers)
            return DecoderInputs(integers, states, own, encoder, counters)
    found = ", ".join("int32" if is_integer else "float" for is_integer in are_integers)
    caches = "one cache" if family is Family.GPT else "four caches"
    raise InvalidGraph(
        f"a {family.name} decoder takes {' or '.join(map(str, _INTEGER_INPUTS[family]))} int32 inputs, {caches} for "
        f"each layer, and 0, 1 or 3 more int32 inputs, but this one takes [{found}]"
    )


def check_prompt(prompt: Shape, max_length: int) -> None:
    """The prompt is [batch, length], and leaves room for a token."""
    check_layout("the prompt", prompt, ("batch", "length"))
    if 0 in prompt:
        raise InvalidArgument(f"the prompt has shape {list(prompt)}, which is empty")
    if max_length <= prompt[1]:
        raise Fail(f"max_length ({max_length}) must be greater than the prompt's length ({prompt[1]})")


def check_beams(num_beams: int, num_return_sequences: int) -> None:
    """There are enough beams for the sequences that are asked for."""
    if not 1 <= num_return_sequences <= num_beams:
        raise Fail(f"num_return_sequences ({num_return_sequences}) must be from 1 to num_beams ({num_beams})")


def checked_vocabulary(logits: Shape, rows: int, vocab_size: int) -> int:
    """How many of the logits count. A positive `vocab_size` leaves out those that only pad the last product."""
    check_layout("the logits", logits, (rows, "length", "vocabulary"))
    size = vocab_size if vocab_size > 0 else logits[2]
    if not (logits[1] and 2 <= size <= logits[2]):
        raise InvalidArgument(f"logits of shape {list(logits)} cannot choose among {size} tokens")
    return size
