"""What test-windows and test-arm share: another platform's Python on an x86-64 Debian or Ubuntu machine."""

import compileall
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

from environment import ROOT, check, stamp

PYTHON_VERSION = "3.11"  # Later ones call WMI as they start, which Wine 8 lacks.
_NEVER_IMPORTED = re.compile(r"/(tests|scipy|pip|setuptools|onnxruntime/(tools|transformers|quantization))/")


def install_from_debian(packages):
    """`packages` has a file that each one brings."""
    if not (missing := [name for name, file in packages.items() if not os.path.exists(file)]):
        return
    as_root = ["sudo"] if os.geteuid() else []
    if not all(map(shutil.which, [*as_root, "apt-get"])):
        sys.exit(f"This needs Debian's packages. As root, run: apt-get install {' '.join(missing)}")
    apt = [*as_root, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq", "-oAcquire::Retries=3"]
    check(*apt, "update")
    check(*apt, "-oDPkg::Lock::Timeout=300", "-oDpkg::Use-Pty=0", "install", "--no-install-recommends", *missing)


def foreign_environment(name, conda_platform, wheel_platform, packages_folder):
    """The folder .venv-NAME, with Python and the extra `quick`."""
    folder = ROOT / f".venv-{name}"
    installed, site = folder / "installed", folder / packages_folder
    if installed.exists() and installed.read_bytes() == stamp():
        return folder
    if not shutil.which("micromamba"):
        sys.exit(f"This needs micromamba on the PATH, to fetch conda-forge's Python for {conda_platform}")
    print(f"Installing Python for {conda_platform} and arrayort's dependencies into {folder}", file=sys.stderr)
    shutil.rmtree(folder, ignore_errors=True)
    where = "--platform", conda_platform, "--prefix", folder, "--override-channels", "--channel", "conda-forge"
    check("micromamba", "create", "--quiet", "--yes", *where, f"python={PYTHON_VERSION}")
    with tempfile.TemporaryDirectory() as tools:
        # pip would judge each requirement's markers by this machine.
        check(sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--target", tools, "uv")
        platform = "--python", sys.executable, "--python-platform", wheel_platform, "--python-version", PYTHON_VERSION
        wanted = "--link-mode", "copy", "--editable", f"{ROOT}[quick]"
        check(Path(tools, "bin", "uv"), "pip", "install", "--quiet", "--target", site, *platform, *wanted)
    for code in (site, ROOT / "arrayort"):  # Far quicker here than under emulation.
        compileall.compile_dir(code, rx=_NEVER_IMPORTED, quiet=2)
    installed.write_bytes(stamp())
    return folder


def pytest_arguments():
    """The quick tests, or with --short the few that CI runs. Other arguments are passed on to pytest."""
    tier = ["-m", "short"] if "--short" in sys.argv else ["-m", "quick", "--numprocesses", "2", "--dist", "loadfile"]
    return ["-m", "pytest", *tier, *(argument for argument in sys.argv[1:] if argument != "--short")]


def variables():
    """This machine's, less those that are meant for its own Python and CPU."""
    return {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "OPENBLAS_"))}
