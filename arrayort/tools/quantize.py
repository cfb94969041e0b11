"""`arrayort quantize`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from arrayort.quantizer import quantize
from arrayort.samples import UsageError
from arrayort.samples.archives import check_destination, writing
from arrayort.tools import Exit
from arrayort.tools.arguments import add_input_files, add_json, files_read, input_files

_PAGE = (
    '<!doctype html><meta charset="utf-8"><meta name="color-scheme" content="light dark"><title>Quantisation</title>'
)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="an ONNX file in float32")
    add_input_files(parser, required=True)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE.onnx", help="the model to write")
    parser.add_argument(
        "--max-error", type=float, default=0.02, metavar="E", help="the outputs' relative error (default: 0.02)"
    )
    parser.add_argument("--method", help="int8, int8-weights, int4-weights or float16 (default: chosen by layer)")
    parser.add_argument(
        "--exclude", action="append", default=[], metavar="NODE", help="a node to leave as it is; * matches any text"
    )
    parser.add_argument("--html", type=Path, metavar="FILE.html", help="where to write the report")
    add_json(parser)
    parser.set_defaults(plugin=[], plugin_option=[], virtual_gpu=False)


def main(arguments: Namespace) -> int:
    for path in filter(None, (arguments.output, arguments.html)):
        check_destination(path, files_read(arguments))
    if arguments.html and arguments.html.resolve() == arguments.output.resolve():
        raise UsageError("--html and --output name the same file")
    choices = {name: getattr(arguments, name) for name in ("max_error", "method", "exclude")}
    report = quantize(arguments.model, input_files(arguments) or [], arguments.output, **choices)
    print(report.to_json() if arguments.json else report)
    if arguments.html:
        with writing(arguments.html) as file:
            file.write((_PAGE + report._repr_html_()).encode())
    return Exit.SUCCESS
