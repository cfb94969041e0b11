"""The code in the pages about providers, and the example notebooks, runs as written."""

import os
import re

import nbformat
import onnx
import pytest
from nbclient import NotebookClient

from tests.eps.lab import EXAMPLES
from tests.support import build, floats, node

pytestmark = pytest.mark.usefixtures("private_registries")


@pytest.mark.parametrize("page", ["providers.md", "custom-operators.md", "explain.md"])
def test_a_page(page, tmp_path, monkeypatch):
    nodes = [node("Conv", ["x", "w"], ["c"]), node("Softplus", ["c"], ["y"])]
    model = build(nodes, {"x": floats(1, 3, 8, 8)}, {"w": floats(4, 3, 1, 1)})
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_value = 3
    onnx.save(model, tmp_path / "model.onnx")
    (tmp_path / "examples").symlink_to(EXAMPLES)
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", (EXAMPLES.parent / "docs" / page).read_text(), re.DOTALL)
    assert blocks
    exec("\n".join(blocks), {})


def executed(name, folder):
    """What the notebook prints, and the HTML that it shows."""
    notebook = nbformat.read(EXAMPLES / name, as_version=4)
    client = NotebookClient(notebook, resources={"metadata": {"path": EXAMPLES}})
    client.execute(env=os.environ | {"IPYTHONDIR": str(folder)})
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    pages = [output.data["text/html"] for output in outputs if "text/html" in output.get("data", ())]
    return "".join(output.get("text", "") for output in outputs), pages


def test_the_notebook_that_searches_sentences(tmp_path):
    printed, (overview, explanation) = executed("sentence_search.ipynb", tmp_path)
    assert re.findall(r"^\w.*\n +\(0\.\d+, '(\w+ \w+)", printed, re.MULTILINE) == [
        "Knead the",
        "Restart the",
        "The goalkeeper",
    ]
    assert "attention_mask" in overview
    assert "native attention" in explanation


def test_the_notebook_that_finds_what_is_slow_or_different(tmp_path):
    printed, (on_cpu, on_npu, explanation, comparison) = executed("slow_or_different.ipynb", tmp_path)
    assert ("Memcpy" in on_cpu, "Memcpy" in on_npu) == (False, True)
    assert "the NPU has no Reshape" in explanation
    assert re.search(r"differs.*layer\.0/attention/self/\w+/MatMul", comparison, re.DOTALL)
    assert "cosine similarity: 0.999" in printed


def test_the_notebook_that_shrinks_a_model(tmp_path):
    printed, (overview, before, report, after, comparison) = executed("shrink_and_ship.ipynb", tmp_path)
    assert "attention_mask" in overview
    assert ("integer product" in before, "integer product" in after) == (False, True)
    assert "in a budget of 5%" in report
    assert "Passed" in comparison
    assert float(re.search(r"least cosine between embeddings: (\S+)", printed)[1]) > 0.99
    assert "a standard file of 2" in printed
