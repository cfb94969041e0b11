"""`arrayort profile`."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

from arrayort.errors import blaming
from arrayort.reports.profile import Profile
from arrayort.samples.archives import check_destination, writing
from arrayort.tools import Exit
from arrayort.tools.arguments import add_inputs, add_model, feeds_of, files_read, model_of, options_of, positive
from arrayort.tools.providers import open_session


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    add_inputs(parser)
    parser.add_argument("--runs", type=positive, default=10, metavar="N", help="after one to warm up (default: 10)")
    parser.add_argument("--trace", type=Path, metavar="FILE.json", help="where to write the Chrome trace")


def main(arguments: Namespace) -> int:
    if arguments.trace is not None:
        check_destination(arguments.trace, files_read(arguments))
    options = options_of(arguments)
    with TemporaryDirectory() as folder:
        options.enable_profiling, options.profile_file_prefix = True, str(Path(folder, "trace"))
        with open_session(arguments, options) as session:
            try:
                feeds, origin = feeds_of(arguments, session)
                with blaming(f"cannot run {model_of(arguments)} on the inputs ({origin})"):
                    for _ in range(1 + arguments.runs):
                        session.run(None, feeds)
            finally:
                trace = Path(session.end_profiling()).read_bytes()
    if arguments.trace is not None:
        with writing(arguments.trace) as file:
            file.write(trace)
    events = json.loads(trace)
    # The first run compiles kernels.
    warm = sorted(event["ts"] for event in events if event["name"] == "model_run")[1:2]
    profile = Profile(event for event in events if [event["ts"]] >= warm)
    print(profile.to_json() if arguments.json else profile)
    return Exit.SUCCESS
