"""`arrayort exec`."""

import os
import runpy
import sys
from argparse import REMAINDER, ArgumentParser, Namespace
from importlib.util import find_spec
from pathlib import Path

from arrayort.alias import install_as_onnxruntime
from arrayort.api.providers import DEFAULT_PROVIDERS_VARIABLE
from arrayort.comparison.contestants import contestants_named
from arrayort.samples import UsageError
from arrayort.tools import Exit
from arrayort.tools.arguments import add_providers
from arrayort.tools.providers import register_libraries, require

_FOR_CHILDREN = str(Path(__file__).with_name("for_children"))


def add_arguments(parser: ArgumentParser) -> None:
    add_providers(parser, "for the sessions that name none", takes_options=False)
    parser.add_argument("-m", dest="is_module", action="store_true", help="SCRIPT is a module's name")
    parser.add_argument("program", nargs=REMAINDER, metavar="SCRIPT ...", help="a Python file, and its arguments")


def prepare(arguments: Namespace) -> int:
    """All that can go wrong before the program starts."""
    if arguments.program[:1] == ["--"]:
        del arguments.program[0]
    if not arguments.program:
        raise UsageError("exec needs a script, or -m and a module")
    if ":" in arguments.providers:
        raise UsageError("exec takes the providers' names without options")
    register_libraries(arguments)
    if names := arguments.providers or ",".join(arguments.loaded):
        require(contestants_named(names))
        os.environ[DEFAULT_PROVIDERS_VARIABLE] = names
    script = arguments.program[0]
    if not (arguments.is_module or os.path.isfile(script) or os.path.isfile(Path(script, "__main__.py"))):
        raise UsageError(f"there is no script {script}: give a Python file's path, or -m and a module")
    install_as_onnxruntime()
    sys.path.insert(0, os.getcwd() if arguments.is_module else str(Path(script).resolve().parent))
    if arguments.is_module and not _is_importable(script):
        raise UsageError(f"there is no module {script!r}")
    sys.path.insert(1, _FOR_CHILDREN)  # multiprocessing passes on this list, and other children read the variable.
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, (_FOR_CHILDREN, os.environ.get("PYTHONPATH"))))
    return Exit.SUCCESS


def _is_importable(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except (ImportError, ValueError):
        return False


def main(arguments: Namespace) -> int:
    sys.argv[:] = arguments.program
    try:
        if arguments.is_module:
            runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(sys.argv[0], run_name="__main__")
    except Exception as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_globals.get("__name__") in (__name__, runpy.__name__):
            frames = frames.tb_next  # The program's own traceback starts below these.
        sys.excepthook(type(error), error.with_traceback(frames), frames)
        return Exit.FAILED
    return Exit.SUCCESS
