"""The options that several commands share."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import Any

from arrayort.api.description import interface_of
from arrayort.api.options import GraphOptimizationLevel, SessionOptions
from arrayort.api.session import InferenceSession
from arrayort.samples import UsageError
from arrayort.samples.given import FORMATS, InputFile, listed, read_inputs
from arrayort.samples.images import SCALINGS, Scaling
from arrayort.samples.made_up import Recipe, Sizes
from arrayort.tools import demo

PRIORITY = "in order of priority"
_LEVELS = {
    "none": GraphOptimizationLevel.ORT_DISABLE_ALL,
    "basic": GraphOptimizationLevel.ORT_ENABLE_BASIC,
    "all": GraphOptimizationLevel.ORT_ENABLE_ALL,
}


def add_providers(parser: ArgumentParser, purpose: str, *, takes_options: bool = True) -> None:
    names = "cpu, numpy, cuda, torch, openvino, ort or a plugin's name"
    names += ", each perhaps with :KEY=VALUE" if takes_options else ""
    parser.add_argument("--providers", default="", metavar="A,B", help=f"{purpose}: {names}")
    parser.add_argument("--plugin", action="append", default=[], metavar="PATH", help="a provider library to load")
    parser.add_argument(
        "--plugin-option", action="append", default=[], type=_setting, metavar="KEY=VALUE", help="for the libraries"
    )
    parser.set_defaults(virtual_gpu=False)


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_model(parser: ArgumentParser, providers: str = PRIORITY) -> None:
    parser.add_argument(
        "model", nargs="?", type=Path, metavar="MODEL", help="an ONNX file (default: a built-in digit classifier)"
    )
    add_providers(parser, providers)
    parser.add_argument(
        "--dim", action="append", default=[], type=_dimension, metavar="NAME=SIZE", help="a free dimension's size"
    )
    parser.add_argument("--threads", type=positive, default=0, metavar="N", help="for one run (default: all)")
    parser.add_argument("--optimize", choices=_LEVELS, default="all", help="which rewrites apply (default: all)")
    add_json(parser)


def add_virtual_gpu(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--virtual-gpu", action="store_true", help="plan for a GPU, or a plugin's devices, without having them"
    )


def add_input_files(parser: ArgumentParser, *, required: bool = False) -> None:
    parser.add_argument(
        "--inputs",
        action="append",
        type=InputFile.parsed,
        metavar="[NAME=]FILE",
        required=required,
        help=FORMATS if required else f"{FORMATS} (default: made up)",
    )
    parser.add_argument(
        "--columns", type=_names, default=(), metavar="A,B", help="a table's columns for one input, in order"
    )
    parser.add_argument("--scaling", type=_scaling, metavar="HOW", help=f"of images' pixels: {SCALINGS}")
    parser.add_argument("--image-size", type=_image_size, metavar="HxW", help="where the model leaves it free")


def add_inputs(parser: ArgumentParser) -> None:
    add_input_files(parser)
    parser.add_argument(
        "--shape", action="append", default=[], type=_shape, metavar="INPUT=AxB", help="a made-up input's shape"
    )
    parser.add_argument("--seed", type=_whole, default=0, metavar="N", help="for made-up inputs (default: 0)")


def model_of(arguments: Namespace) -> Path:
    return arguments.model or demo.MODEL


def options_of(arguments: Namespace) -> SessionOptions:
    options = SessionOptions()
    options.intra_op_num_threads, options.graph_optimization_level = arguments.threads, _LEVELS[arguments.optimize]
    return options


def sizes_of(arguments: Namespace) -> Sizes:
    if arguments.inputs and (arguments.dim or arguments.shape):
        raise UsageError("--dim and --shape are for made-up inputs, so they do not go with --inputs")
    return dict([*arguments.dim, *arguments.shape])


def input_files(arguments: Namespace) -> list[InputFile] | None:
    """`--inputs`, with the options that say how to read tables and images."""
    if not arguments.inputs:
        if arguments.columns or arguments.scaling or arguments.image_size:
            raise UsageError("--columns, --scaling and --image-size are for files that --inputs names")
        return None
    options = arguments.scaling, arguments.image_size, arguments.columns
    return [InputFile(file.path, file.name, *options) for file in arguments.inputs]


def files_read(arguments: Namespace) -> list[Path]:
    paths = [file.path for file in arguments.inputs or ()]
    within = (member for path in paths for pattern in ("*", "test_data_set*/*") for member in path.glob(pattern))
    return [model_of(arguments), *paths, *within]


def feeds_of(arguments: Namespace, session: InferenceSession) -> tuple[dict[str, Any], str]:
    """With where they are from."""
    sizes = sizes_of(arguments)
    if files := input_files(arguments):
        return read_inputs(files, session), f"from {listed(files)}"
    if arguments.model is None and not sizes:
        return demo.feeds(), demo.ORIGIN
    origin = f"made up with seed {arguments.seed}; give your own with --inputs"
    return Recipe().feeds(interface_of(session).inputs, sizes, arguments.seed), origin


def positive(text: str) -> int:
    if not 0 < (number := _whole(text)) < 2**31:
        raise ArgumentTypeError(f"expected a whole number from 1 up, not {text!r}")
    return number


def _whole(text: str) -> int:
    if not text.strip().isdecimal():
        raise ArgumentTypeError(f"expected a whole number, not {text!r}")
    return int(text)


def _names(text: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(","))


def _scaling(text: str) -> Scaling:
    try:
        return Scaling.parsed(text)
    except UsageError as error:
        raise ArgumentTypeError(str(error)) from None


def _image_size(text: str) -> tuple[int, int]:
    sizes = list(map(positive, re.split("[xX]", text, maxsplit=1)))
    return sizes[0], sizes[-1]


def _setting(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise ArgumentTypeError(f"expected a name, = and a value, not {text!r}")
    return key, value


def _dimension(text: str) -> tuple[str, int]:
    name, size = _setting(text)
    return name, _whole(size)


def _shape(text: str) -> tuple[str, tuple[int, ...]]:
    name, sizes = _setting(text)
    return name, tuple(map(_whole, re.split("[xX,]", sizes.strip("[]()")))) if sizes else ()
