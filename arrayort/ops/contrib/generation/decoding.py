"""Feeds the bodies of a search, and keeps their caches between tokens.

A row is one sequence that is being written: an entry of the batch, or one of that entry's beams.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np

from arrayort.array.dtypes import FLOAT32, INT32
from arrayort.array.protocol import Array, ArrayModule, DType
from arrayort.errors import Fail, InvalidArgument
from arrayort.limits import check_size
from arrayort.ops.checks.generation import Family, check_prompt, checked_vocabulary, decoder_inputs
from arrayort.ops.checks.layouts import check_layout
from arrayort.ops.control_flow import Body
from arrayort.ops.operands import shape_of


class Model(NamedTuple):
    """The bodies of a search, and the attributes that describe them."""

    family: Family
    decoder: Body
    encoder: Body | None
    init_decoder: Body | None
    pad: int
    start_token: int
    vocab_size: int

    def decoding(
        self, xp: ArrayModule, source: Array, mask: Array | None, prompt: Array | None, beams: int, max_length: int
    ) -> "Decoding":
        """`source` is the node's first input. As in ONNX Runtime, only Whisper takes a `prompt` beside it."""
        if self.family is Family.WHISPER:
            check_layout("input_features", source.shape, ("batch", "features", "frames"))
            first = self._start_tokens(len(source)) if prompt is None else xp.to_host(prompt).astype(INT32)
            return _EncoderDecoder(xp, self, first, beams, max_length, [source])
        check_layout("input_ids", source.shape, ("batch", "length"))
        check_layout("attention_mask", shape_of(mask), source.shape)
        if self.family is Family.GPT:
            tokens = xp.to_host(source)
            visible = tokens != self.pad if mask is None else xp.to_host(mask)
            return _DecoderOnly(xp, self, tokens, beams, max_length, visible.astype(INT32))
        if mask is None:  # Only leading padding is hidden, since a tokenizer may end a text with the same token.
            mask = (source != self.pad).cumsum(1) > 0
        first = self._start_tokens(len(source))
        return _EncoderDecoder(xp, self, first, beams, max_length, [source, mask.astype(INT32)])

    def _start_tokens(self, batch: int) -> Array:
        if self.start_token < 0:
            raise Fail("the decoder has no first token: the attribute decoder_start_token_id is missing")
        return np.full((batch, 1), self.start_token, INT32)


class Decoding(ABC):
    """One run of a model. `start` reads the prompt once for each entry, and `advance` a token for each beam."""

    _ROW_AXIS = 0  # Of the caches.

    def __init__(self, xp: ArrayModule, model: Model, prompt: Array, beams: int, max_length: int) -> None:
        check_prompt(prompt.shape, max_length)
        check_size((len(prompt), beams, max_length), INT32.itemsize)
        self.prompt, self.beams, self.max_length, self.pad = prompt, beams, max_length, model.pad
        self._xp, self._decoder, self._vocab_size = xp, model.decoder, model.vocab_size
        self._inputs = decoder_inputs(model.family, [x.dtype == INT32 for x in model.decoder.input_types])
        self.dtype = cast(DType, model.decoder.input_types[self._inputs.integers].dtype)
        self._caches: Sequence[Array] = ()
        self._is_expanded = False
        # Which of its entry's beams holds each position of a row, for a decoder that leaves its caches in place.
        self._indirection = np.zeros((len(prompt), 0), INT32)

    @abstractmethod
    def start(self) -> Array:
        """The logits after the prompt, as [batch, vocabulary] in float32 on the host."""

    def advance(self, sequences: Array, parents: Array) -> Array:
        """The logits after `sequences`, each of which is the row `parents` of the last step and one more token."""
        if not self._is_expanded:
            entries = np.arange(len(parents)) // self.beams
            self._caches = [self._rows(x, entries, self._ROW_AXIS) for x in self._caches]
            self._expand(entries)
            self._is_expanded = True
        elif self._inputs.has_indirection:
            self._indirection = self._indirection[parents]
        elif (parents != np.arange(len(parents))).any():
            self._caches = [self._rows(x, parents, self._ROW_AXIS) for x in self._caches]
        return self._next_logits(sequences)

    @abstractmethod
    def _expand(self, entries: Array) -> None:
        """Gives each beam its entry's part of all that does not depend on the chosen tokens."""

    @abstractmethod
    def _next_logits(self, sequences: Array) -> Array:
        """Runs the decoder on caches that are in the order of `sequences`."""

    def _rows(self, x: Array, rows: Array, axis: int = 0) -> Array:
        if self.beams == 1:
            return x
        check_size((*x.shape[:axis], len(rows), *x.shape[axis + 1 :]), x.dtype.itemsize)
        return x.take(self._xp.asarray(rows), axis)

    def _counters(self, rows: int, past: int) -> list[Array]:
        """The inputs of a decoder whose caches are buffers of `max_length` positions."""
        beams = rows // len(self.prompt)
        counters = [np.array([past], INT32), np.array([beams], INT32)][: self._inputs.counters]
        if self._inputs.has_indirection:
            if self._indirection.shape != (rows, self.max_length):
                self._indirection = np.zeros((rows, self.max_length), INT32)
            self._indirection[:, past] = np.arange(rows) % beams
            counters.append(self._indirection.reshape(-1, beams, self.max_length).copy())
        return list(map(self._xp.asarray, counters))

    def _run(self, body: Body, *inputs: Array) -> Sequence[Array]:
        """The body was optimised for its input types, so what one body hands to the next is held to them."""
        for position, (x, (_, shape)) in enumerate(zip(inputs, body.input_types, strict=True)):
            check_layout(f"the body's input {position}", x.shape, tuple(size or "any" for size in shape or ()))
        return body(*inputs)

    def _decode(self, body: Body, leading: Sequence[Array], trailing: Sequence[Array], past: int) -> Array:
        rows = len(leading[0])
        logits, *results = self._run(body, *leading, *self._caches, *trailing, *self._counters(rows, past))
        self._keep(results[: self._inputs.own_caches], rows)
        return self._last_logits(logits, rows)

    def _keep(self, caches: Sequence[Array], rows: int) -> None:
        for x in caches:
            check_layout("a present", x.shape, (*(2,) * self._ROW_AXIS, rows, "heads", "length", "head size"))
        self._caches = caches

    def _last_logits(self, logits: Array, rows: int) -> Array:
        self._vocab_size = checked_vocabulary(logits.shape, rows, self._vocab_size)
        return self._xp.to_host(logits[:, -1, : self._vocab_size]).astype(FLOAT32, copy=False)

    @property
    def _capacity(self) -> int:
        """The length of a cache before the first token."""
        return self.max_length if self._inputs.counters else 0


class _DecoderOnly(Decoding):
    """A model in the style of GPT-2, whose caches each hold keys and values."""

    _ROW_AXIS = 1

    def __init__(self, xp: ArrayModule, model: Model, prompt: Array, beams: int, max_length: int, mask: Array) -> None:
        super().__init__(xp, model, prompt, beams, max_length)
        self._first_decoder, self._mask, is_token = model.init_decoder or model.decoder, mask, prompt != model.pad
        # As in ONNX Runtime, the positions skip padding whatever the mask says.
        self._positions = np.where(is_token, is_token.cumsum(1) - 1, 0).astype(INT32)
        self._lengths = is_token.sum(1, INT32, keepdims=True)

    def start(self) -> Array:
        caches = self._first_decoder.input_types[3 : 3 + self._inputs.own_caches]
        shapes = [cast(tuple[int, ...], x.shape) for x in caches]
        self._caches = [self._xp.zeros((2, len(self.prompt), s[2], self._capacity, s[4]), self.dtype) for s in shapes]
        leading = [self._xp.asarray(x) for x in (self.prompt, self._positions, self._mask)]
        return self._decode(self._first_decoder, leading, (), 0)

    def _expand(self, entries: Array) -> None:
        self._lengths = self._lengths[entries]
        later = np.ones((len(entries), self.max_length - self.prompt.shape[1]), INT32)
        self._mask = np.concatenate([self._mask[entries], later], 1)

    def _next_logits(self, sequences: Array) -> Array:
        length = sequences.shape[1]
        positions = self._lengths + (length - 1 - self.prompt.shape[1])
        leading = [self._xp.asarray(x.copy()) for x in (sequences[:, -1:], positions, self._mask[:, :length])]
        return self._decode(self._decoder, leading, (), length - 1)


class _EncoderDecoder(Decoding):
    """A model in the style of T5, which encodes tokens under a mask, or of Whisper, which encodes features."""

    def __init__(
        self, xp: ArrayModule, model: Model, prompt: Array, beams: int, max_length: int, sources: list[Array]
    ) -> None:
        super().__init__(xp, model, prompt, beams, max_length)
        check_layout("decoder_input_ids", prompt.shape, (len(sources[0]), "length"))
        self._encoder, self._sources = cast(Body, model.encoder), sources
        # The decoder's inputs between its tokens and its caches.
        self._context = sources[len(sources) + 1 - self._inputs.integers :]

    def start(self) -> Array:
        xp, inputs, (batch, length) = self._xp, self._inputs, self.prompt.shape
        if len(self._encoder.input_types) == len(self._sources):  # It only encodes, so the decoder reads the prompt.
            self._keep_encoded(self._run(self._encoder, *self._sources))
            self._caches = [xp.zeros((batch, x.shape[1], self._capacity, x.shape[3]), x.dtype) for x in self._encoded]
            return self._decode(self._decoder, [xp.asarray(self.prompt), *self._context], self._encoded, 0)
        logits, states, *caches = self._run(self._encoder, *self._sources, xp.asarray(self.prompt))
        if inputs.encoder_states:
            check_layout("encoder_hidden_states", states.shape, (batch, "length", "hidden"))
            self._context.append(states)
        self._keep_encoded(caches[inputs.own_caches :])
        self._keep(caches[: inputs.own_caches], batch)
        if inputs.counters:
            self._caches = [self._in_buffer(x, length) for x in self._caches]
        return self._last_logits(logits, batch)

    def _keep_encoded(self, caches: Sequence[Array]) -> None:
        for x in caches:
            check_layout("the encoder's present", x.shape, (len(self.prompt), "heads", "length", "head size"))
        self._encoded = caches

    def _in_buffer(self, cache: Array, length: int) -> Array:
        batch, heads, stored, size = cache.shape
        if stored < length:
            raise InvalidArgument(f"the encoder's present holds {stored} positions, but the prompt has {length}")
        rest = self._xp.zeros((batch, heads, self.max_length - length, size), cache.dtype)
        return self._xp.concatenate([cache[:, :, :length], rest], 2)

    def _expand(self, entries: Array) -> None:
        self._context = [self._rows(x, entries) for x in self._context]
        self._encoded = [self._rows(x, entries) for x in self._encoded]

    def _next_logits(self, sequences: Array) -> Array:
        # As in ONNX Runtime, a decoder gets the whole sequences unless it declares that it takes one token.
        takes_one = cast(tuple[int, ...], self._decoder.input_types[0].shape)[1] == 1
        tokens = self._xp.asarray((sequences[:, -1:] if takes_one else sequences).copy())
        return self._decode(self._decoder, [tokens, *self._context], self._encoded, sequences.shape[1] - 1)
