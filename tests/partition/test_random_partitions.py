"""Random graphs under random claims, devices and layout answers. The lab's kernels refuse a value on a wrong device."""

from collections import Counter, defaultdict

import numpy as np
import pytest

from arrayort.eps import HOST_DEVICE
from tests.eps.lab import Lab, claim, open_session
from tests.partition.random_models import all_nodes, random_model
from tests.support import assert_same, session

pytestmark = pytest.mark.usefixtures("private_registries")


def random_claims(rng):
    appetite, style = rng.choice([0.3, 0.6, 1.0]), rng.choice(["single", "groups", "arbitrary"])
    scatters = rng.random() < 0.5

    def claims(offer, devices):
        def among(options):
            return options[rng.integers(len(options))]

        wanted = [node for node in offer.nodes if rng.random() < appetite]
        plain = [node for node in wanted if not node.bodies and style != "single"]
        if style == "groups":
            groups = offer.groups(plain, key=lambda _: rng.integers(2))
        else:  # Such groups often make cycles, which the partitioner must break.
            numbers = rng.integers(1 + len(plain) // 2, size=len(plain))
            groups = [[node for node, n in zip(plain, numbers, strict=True) if n == k] for k in np.unique(numbers)]
        anywhere = (lambda _: among([HOST_DEVICE, *devices])) if scatters else None
        groups += [[node] for node in wanted if node not in plain]
        return [claim(offer, nodes, among(devices), anywhere, anywhere) for nodes in groups]

    return claims, style


def random_labs(rng):
    labs, styles = [], {}
    for name in ("First", "Second", "Third")[: rng.integers(1, 4)]:
        claims, styles[name] = random_claims(rng)
        answers = defaultdict(lambda: [True, False, None, None][rng.integers(4)])
        labs.append(Lab(claims, name=name, count=rng.integers(4), nhwc=rng.random() < 0.7, answer=answers.__getitem__))
    return labs, styles


@pytest.mark.parametrize("seed", range(240))
def test_any_partition_gives_the_results_of_the_cpu(seed):
    rng = np.random.default_rng(seed)
    model, feeds = random_model(rng)
    labs, styles = random_labs(rng)
    optimize = seed % 2 == 1
    split = open_session(model, *labs, optimize=optimize, native=seed % 15 == 0)
    expected = session(model, native=False, optimize=False).run(None, feeds)
    assert_same(split.run(None, feeds), expected, rtol=1e-4, atol=1e-4)

    explained = split.explain().to_dict()
    assert [entry["name"] for entry in explained["nodes"]] == [node.name for node in all_nodes(model.graph)]
    assigned = Counter((n.name, s.ep_name) for s in split.get_provider_graph_assignment_info() for n in s.get_nodes())
    assert assigned == Counter((e["name"], e["provider"]) for e in explained["nodes"] if e["provider"])
    for entry in explained["nodes"]:
        if entry["provider"] is None:
            assert entry["rules"] if optimize else (entry["op_type"], entry["fate"]) == ("Transpose", "removed")
        else:
            assert list(entry["declined"]) == explained["providers"][: explained["providers"].index(entry["provider"])]
        assert all(styles[name] == "arbitrary" for name, reason in entry["declined"].items() if "cycle" in reason)
    if not any(entry["op_type"] in ("If", "Loop", "Scan") for entry in explained["nodes"]):
        moves = Counter((copy["value"], copy["target"]) for copy in explained["copies"] if not copy["at_load"])
        assert set(moves.values()) <= {1}
