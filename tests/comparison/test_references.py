import json
from pathlib import Path

import numpy as np
import pytest

from arrayort.errors import Fail
from arrayort.testing import assert_providers_agree, compare_providers, save_reference
from tests.comparison.models import layers, of_every_kind

pytestmark = pytest.mark.quick
SAMPLE = Path(__file__).with_name("reference-1.npz")


@pytest.fixture
def saved(tmp_path):
    save_reference(tmp_path / "saved.npz", layers(), provider="onnxruntime")
    return tmp_path / "saved.npz"


def test_a_saved_reference_is_checked(saved):
    comparison = assert_providers_agree(layers(), providers="numpy,cpu", reference=saved)
    assert ([result.provider for result in comparison.results], comparison.notes) == (
        ["onnxruntime (saved)", "numpy", "cpu"],
        [],
    )
    assert compare_providers(layers(), None, "Planted:wrong=shift1", reference=saved).divergence.node == "shift1"
    assert not compare_providers(layers(), None, "Missing", reference=saved)


def test_the_first_format_is_still_read():
    assert np.load(SAMPLE, allow_pickle=False)["inputs/words"].tolist() == ["één", "two"]
    assert assert_providers_agree(of_every_kind(), providers="numpy", reference=SAMPLE).results[1].outputs[0].size == 4


def test_values_of_every_kind_are_saved(tmp_path):
    save_reference(tmp_path / "r", of_every_kind())
    assert assert_providers_agree(of_every_kind(), providers="Planted", reference=tmp_path / "r", rtol=0)


def test_another_model_is_noticed(saved):
    changed = layers()
    changed.graph.node[2].op_type = "Sigmoid"
    comparison = compare_providers(changed, providers="numpy", reference=saved)
    assert (comparison.passed, comparison.divergence, "another model file" in str(comparison)) == (False, None, True)
    with pytest.raises(ValueError, match=r"has the outputs \['squash3'\], but the model has \['squash1'\]"):
        compare_providers(layers(2), providers="numpy", reference=saved)


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        (np.array(json.dumps({"format": "arrayort reference", "version": 2})), "format 'arrayort reference' 2"),
        (np.array("[]"), "is not a reference"),
        (np.arange(3), "is not a reference"),
        (np.array({}, object), "pickle"),
    ],
)
def test_other_files_are_refused(saved, manifest, message):
    np.savez(saved, **{**np.load(saved), "manifest": manifest})
    with pytest.raises(ValueError, match=message):
        compare_providers(layers(), providers="numpy", reference=saved)


def test_a_provider_that_did_not_run_saves_nothing(saved):
    before = saved.read_bytes()
    with pytest.raises(Fail, match="took no node"):
        save_reference(saved, layers(), provider="Planted:only=Conv")
    assert saved.read_bytes() == before
