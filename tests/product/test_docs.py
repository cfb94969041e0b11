"""The manual's examples run as they are printed, its links lead somewhere, and it names all that is public."""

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

ROOT, DEMO = Path(__file__).parents[2], Path(demo.__file__).parent
FOR_USERS = ("README", "api", "batches", "cli", "compare", "migrating", "quantize")
PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md") if page.stem in FOR_USERS)]


def examples(page, language="python"):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


@pytest.fixture(autouse=True)
def files_that_the_examples_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(DEMO / "digits.onnx", "model.onnx")
    shutil.copy(DEMO / "digits.onnx", "other.onnx")
    images = np.load(DEMO / "held_out.npz")["images"]
    shutil.copy(DEMO / "held_out.npz", "digits.npz")
    np.save("images.npy", images.repeat(40, axis=0))
    np.savez("inputs.npz", images=images)
    Path("script.py").write_text("import onnxruntime\nonnxruntime.InferenceSession('model.onnx').explain()")


def run_python(*arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)])
def test_the_examples_of_a_page_run_as_one_script(page):
    Path("page.py").write_text("\n".join(examples(page)))
    printed = run_python("page.py")
    assert [shown for shown in examples(page, "text") if shown not in printed] == []


@pytest.mark.parametrize("page", ["README.md", "docs/README.md", "docs/cli.md", "docs/compare.md", "docs/quantize.md"])
def test_the_commands_of_a_page_succeed(page):
    commands = re.findall(r"^arrayort (.*)", "".join(examples(page, "sh")), re.MULTILINE)
    assert commands
    for arguments in (shlex.split(command, comments=True) for command in commands):
        if arguments[0] in ("exec", "--version"):  # They take the process over.
            run_python("-m", "arrayort", *arguments)
        else:
            assert main(arguments) == 0, arguments


def test_the_reference_names_all_that_is_public():
    reference = (ROOT / "docs/api.md").read_text()
    classes = (arrayort.InferenceSession, arrayort.SessionOptions, arrayort.OrtValue, arrayort.IOBinding)
    names = {*arrayort.__all__, *(name for kind in classes for name in dir(kind) if not name.startswith("_"))}
    assert [name for name in sorted(names) if not re.search(rf"\b{name}\b", reference)] == []


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.DOTALL | re.MULTILINE)


def links(page):
    """Each link within the repository, as a file and perhaps a heading's anchor."""
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        yield (page.parent / path).resolve() if path else page.resolve(), anchor


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    found = [(page.name, *link) for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")) for link in links(page)]
    assert len(found) > 100
    assert [(page, file) for page, file, _ in found if not file.exists()] == []
    assert [(page, file.name, anchor) for page, file, anchor in found if anchor and anchor not in anchors(file)] == []


def test_the_first_page_leads_to_every_other():
    linked = {file for file, _ in links(ROOT / "docs/README.md")}
    assert [page.name for page in ROOT.glob("docs/*.md") if page.resolve() not in linked] == []
