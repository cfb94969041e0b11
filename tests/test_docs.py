"""The manual's Python examples run as they are printed, and it names all that is public."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import arrayort
from arrayort.tools import demo

ROOT, DEMO = Path(__file__).parents[1], Path(demo.__file__).parent
FOR_USERS = ("api", "batches", "cli", "compare", "migrating")
PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md") if page.stem in FOR_USERS)]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)])
def test_the_examples_of_a_page_run_as_one_script(page, tmp_path):
    shutil.copy(DEMO / "digits.onnx", tmp_path / "model.onnx")
    images = np.load(DEMO / "held_out.npz")["images"]
    np.save(tmp_path / "images.npy", images.repeat(40, axis=0))
    np.savez(tmp_path / "inputs.npz", images=images)
    (tmp_path / "page.py").write_text("\n".join(examples(page)))
    done = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr


def test_the_reference_names_all_that_is_public():
    reference = (ROOT / "docs/api.md").read_text()
    classes = (arrayort.InferenceSession, arrayort.SessionOptions, arrayort.OrtValue, arrayort.IOBinding)
    names = {*arrayort.__all__, *(name for kind in classes for name in dir(kind) if not name.startswith("_"))}
    assert [name for name in sorted(names) if not re.search(rf"\b{name}\b", reference)] == []
