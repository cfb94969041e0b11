"""Engram's rows in an embedding table: hashes of the n-grams that end at each token."""

from collections.abc import Sequence

from arrayort.array.dtypes import BOOL, INT64
from arrayort.array.protocol import Array, ArrayModule
from arrayort.limits import check_size
from arrayort.ops.checks.ngram_hashes import check_ngram_hashes
from arrayort.ops.contrib.domain import Attributes, Types, contrib, size
from arrayort.ops.operands import shapes
from arrayort.ops.registry import Type


def _infer(inputs: Types, attributes: Attributes) -> list[Type]:
    ids = inputs[0]
    return [Type(ids.dtype, (size(ids, 0), size(ids, 1), None)), Type(ids.dtype, (size(ids, 0), None))]


@contrib("NGramHashMapping", host=("vocab_sizes",), infer=_infer)
def ngram_hashes(
    xp: ArrayModule,
    ids: Array,
    multipliers: Array,
    vocab_sizes: Sequence[int],
    past: Array | None = None,
    head_offsets: Array | None = None,
    eos: Array | None = None,
    segment_ids: Array | None = None,
    *,
    max_ngram_size: int,
    n_head_per_ngram: int,
    pad_id: int,
    reset_on_eos: int = 0,
) -> tuple[Array, Array]:
    """The second result has the last ids, which are the next call's past."""
    inputs = shapes(ids, multipliers, past, head_offsets, eos, segment_ids)
    check_ngram_hashes(max_ngram_size, n_head_per_ngram, vocab_sizes, *inputs)
    (batch, length), reach = ids.shape, max_ngram_size - 1
    check_size((batch, length, len(vocab_sizes)), ids.dtype.itemsize)
    filler = xp.full((), pad_id, ids.dtype) if eos is None else eos.reshape(())
    history = xp.concatenate([xp.broadcast_to(filler, (batch, reach)) if past is None else past, ids], 1)
    ends = history == filler if reset_on_eos and eos is not None else xp.zeros(history.shape, BOOL)
    if segment_ids is not None and length > 1:
        changes = segment_ids[:, 1:] != segment_ids[:, :-1]
        ends = ends | xp.concatenate([xp.zeros((batch, reach), BOOL), changes, xp.zeros((batch, 1), BOOL)], 1)
    mixed, is_cut, by_order = ids * multipliers[0], xp.zeros(ids.shape, BOOL), []
    for back in range(1, max_ngram_size):
        earlier = slice(reach - back, reach - back + length)
        is_cut = is_cut | ends[:, earlier]  # An n-gram does not reach past the end of a text or of a segment.
        mixed = mixed ^ (xp.where(is_cut, filler, history[:, earlier]) * multipliers[back])
        by_order.append(mixed)
    moduli = xp.asarray(vocab_sizes, dtype=INT64).astype(ids.dtype).reshape(reach, n_head_per_ngram)
    hashes = xp.remainder(xp.stack(by_order, 2)[..., None], moduli).reshape(batch, length, len(vocab_sizes))
    return hashes if head_offsets is None else hashes + head_offsets, history[:, length:]
