"""The inputs of NGramHashMapping."""

from collections.abc import Sequence

from arrayort.errors import InvalidArgument
from arrayort.ops.checks import Shape
from arrayort.ops.checks.arguments import vector
from arrayort.ops.checks.layouts import check_count, check_layout


def check_ngram_hashes(
    longest: int,
    heads_per_length: int,
    vocab_sizes: Sequence[int],
    ids: Shape,
    multipliers: Shape,
    past: Shape | None,
    head_offsets: Shape | None,
    eos: Shape | None,
    segment_ids: Shape | None,
) -> None:
    if longest < 2 or heads_per_length < 1:
        raise InvalidArgument(f"max_ngram_size {longest} and n_head_per_ngram {heads_per_length} leave no head")
    heads = (longest - 1) * heads_per_length
    if len(vector("vocab_sizes", vocab_sizes)) != heads or min(vocab_sizes) < 1:
        raise InvalidArgument(f"vocab_sizes must be {heads} positive numbers, not {list(vocab_sizes)}")
    if len(multipliers) != 1 or multipliers[0] < longest:
        raise InvalidArgument(f"multipliers has shape {list(multipliers)}, but needs a vector of at least {longest}")
    check_layout("input_ids", ids, ("batch", "sequence"))
    check_layout("past_ids", past, (ids[0], longest - 1))
    check_layout("head_offsets", head_offsets, (heads,))
    check_layout("segment_ids", segment_ids, ids)
    check_count("eos_token_id", eos, 1)
