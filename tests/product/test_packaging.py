"""The package works once installed, away from the checkout. Dependencies come from the tests' own environment."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PYTHON = sys.executable


def call(*command, cwd, **variables):
    # Under a git hook, GIT_DIR and its like would point git at the checkout.
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    done = subprocess.run(command, cwd=cwd, env=inherited | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel(folder):
    """Built from the source distribution, so that both are checked."""
    call(PYTHON, "-m", "build", "--no-isolation", "--outdir", folder, ROOT, cwd=folder)
    return next(folder.glob("*.whl"))


def git_url(folder):
    """A repository of the working tree's files, so that changes not yet committed count too."""
    repository = folder / "repository"
    shutil.copytree(ROOT / "arrayort", repository / "arrayort")
    for name in (".gitignore", "LICENSE", "README.md", "arrayort_pytest.py", "pyproject.toml"):
        shutil.copy(ROOT / name, repository)
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.org")
    for arguments in (["init"], ["add", "."], ["commit", "--message", "Snapshot"]):
        call(*git, *arguments, cwd=repository, GIT_CONFIG_GLOBAL=os.devnull)
    return f"git+{repository.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_installed_command_runs_the_demo(tmp_path, source):
    site = tmp_path / "site"
    offline = ("--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir", "--no-compile")
    call(PYTHON, "-m", "pip", "install", *offline, "--target", site, source(tmp_path), cwd=tmp_path)

    installed = {"cwd": tmp_path, "PYTHONPATH": str(site)}
    where = call(PYTHON, "-c", "import importlib.util as u; print(u.find_spec('arrayort').origin)", **installed)
    assert Path(where.strip()).parent == site / "arrayort"
    assert (site / "arrayort" / "py.typed").exists()
    assert "8 of 8 correct" in call(site / "bin" / "arrayort", "run", **installed)
