"""For the fuzzer: damaged .ort files, and damaged models with com.microsoft.nchwc nodes."""

from pathlib import Path
from tempfile import TemporaryDirectory

import onnx

from tests.graph.saved_by_peer import RandomCnn, saved
from tests.ops.flow_models import TRUE, parsed
from tests.product.fuzzing.corpus import FLOW
from tests.product.fuzzing.mutations import mutated
from tests.support import floats


def damaged_peer_file(random):
    """A model, its feeds and the bytes to load. ONNX Runtime only ever gets the intact model."""
    cnn, kind = RandomCnn(random.getrandbits(32), layers=2), random.random()
    model, feeds = (parsed(FLOW), {"x": floats(3, 2), "c": TRUE}) if kind > 0.7 else (cnn.model, cnn.feeds)
    with TemporaryDirectory() as folder:
        if kind < 0.4:
            model = onnx.load(saved(model, Path(folder, "m.onnx")))
            return model, feeds, mutated(random, model, feeds)
        data = bytearray(saved(model, Path(folder, "m.ort")).read_bytes())
    # Offsets, lengths and types are small numbers, unlike the weights that fill most of a file.
    small = [at for at in range(0, len(data) - 4, 4) if not data[at + 2]]
    for at in random.sample(small, random.randint(1, 3)):
        data[at + random.choice([0, 0, 0, 1, 2, 3])] = random.choice([0, 1, 4, 255, random.randrange(256)])
    return model, feeds, bytes(data)
