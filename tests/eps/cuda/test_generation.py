"""A search keeps its caches on the GPU, and chooses its tokens on the host."""

import pytest

from tests.eps.cuda.sessions import assert_matches_cpu, left_to_cpu, on_gpu
from tests.ops.contrib.searches import START, T5, decoder, encoder, gpt, search

_T5 = {"encoder": encoder(T5), "decoder": decoder(T5), "model_type": T5, "decoder_start_token_id": START}


@pytest.mark.parametrize("bodies", [{"decoder": gpt(layers=1)}, _T5])
def test_a_beam_search(cupy, bodies):
    settings = {"input_ids": [[0, 2], [3, 1]], "max_length": 5, "num_beams": 2, "num_return_sequences": 2}
    model, feeds = search("BeamSearch", settings, ("sequences", "sequences_scores"), **bodies)
    ours = on_gpu(model)
    assert not left_to_cpu(ours)
    assert_matches_cpu(ours, model, feeds, rtol=1e-4)
