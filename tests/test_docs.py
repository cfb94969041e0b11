"""The manual's examples run as they are printed, and it names all that is public."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import arrayort
from arrayort.tools import demo
from arrayort.tools.cli import main

ROOT, DEMO = Path(__file__).parents[1], Path(demo.__file__).parent
FOR_USERS = ("api", "batches", "cli", "compare", "migrating", "quantize")
PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md") if page.stem in FOR_USERS)]


def examples(page, language="python"):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


@pytest.fixture(autouse=True)
def files_that_the_examples_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(DEMO / "digits.onnx", "model.onnx")
    shutil.copy(DEMO / "digits.onnx", "other.onnx")
    images = np.load(DEMO / "held_out.npz")["images"]
    np.save("images.npy", images.repeat(40, axis=0))
    np.savez("inputs.npz", images=images)
    Path("script.py").write_text("import onnxruntime\nonnxruntime.InferenceSession('model.onnx').explain()")


def run_python(*arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)])
def test_the_examples_of_a_page_run_as_one_script(page):
    Path("page.py").write_text("\n".join(examples(page)))
    run_python("page.py")


@pytest.mark.parametrize("page", ["docs/cli.md", "docs/compare.md", "docs/quantize.md"])
def test_the_commands_of_a_page_succeed(page):
    commands = re.findall(r"^arrayort (.*)", "".join(examples(page, "sh")), re.MULTILINE)
    assert commands
    for arguments in map(shlex.split, commands):
        if arguments[0] in ("exec", "--version"):  # They take the process over.
            run_python("-m", "arrayort", *arguments)
        else:
            assert main(arguments) == 0, arguments


def test_the_reference_names_all_that_is_public():
    reference = (ROOT / "docs/api.md").read_text()
    classes = (arrayort.InferenceSession, arrayort.SessionOptions, arrayort.OrtValue, arrayort.IOBinding)
    names = {*arrayort.__all__, *(name for kind in classes for name in dir(kind) if not name.startswith("_"))}
    assert [name for name in sorted(names) if not re.search(rf"\b{name}\b", reference)] == []
