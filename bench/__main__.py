"""Measures arrayort against its targets. The exit status is 1 if it misses one, or if an output differs too much."""

import argparse
import os
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TypeVar

from bench import duels, machine, many_cores, pytorch, quantizing, start, threads
from bench.chart import bar_chart
from bench.models import CORE_MODELS, FAMILY_MODELS, FURTHER_MODELS, MODELS
from bench.operators import race as operators
from bench.results import Table, to_json
from bench.runtimes import PEERS, VARIANTS
from bench.whole_models import Targets, against_peers, in_bfloat16

T = TypeVar("T")
_SUITES = {
    "core": ("Core models", CORE_MODELS, Targets(least=1.1, mean=1.4)),
    "further": ("Further models", FURTHER_MODELS, Targets(least=0.9, mean=1.3)),
    "families": ("Other families", FAMILY_MODELS, Targets(least=0.9, mean=1.25)),
}
_DUELS = {
    "lengths": ("Changing lengths and padded batches", duels.LENGTHS),
    "decoding": ("One token with a KV cache", duels.DECODING),
    "search": ("Generation inside the graph", duels.SEARCH),
    "quantized": ("Statically quantised models", duels.QUANTIZED),
    "trees": ("Tree ensembles", duels.TREES),
    "call": ("The cost of a call", duels.CALL),
}
_PARTS = [
    *_SUITES,
    *_DUELS,
    "quantize",
    "operators",
    "start",
    "scaling",
    "crowding",
    "many-cores",
    "bfloat16",
    "pytorch",
]
_ROWS = [*MODELS, *quantizing.CASES, *(name for _, cases in _DUELS.values() for name in cases)]
_IN_BFLOAT16 = ("minilm", "minilm-short", "resnet50", "distilgpt2")


def measure(wanted: list[str], runtime: str, rounds: int, match: str, thread_count: int) -> Iterator[Table]:
    def chosen(part: str, rows: Mapping[str, T]) -> dict[str, T]:
        return {name: row for name, row in rows.items() if part in wanted or name in wanted}

    for part, (title, suite, targets) in _SUITES.items():
        if models := chosen(part, suite):
            yield from against_peers(title, models, targets, runtime, rounds)
    for part, (title, listed) in _DUELS.items():
        if cases := chosen(part, listed):
            yield from duels.against_onnxruntime(title, cases, runtime, rounds)
    if budgeted := chosen("quantize", quantizing.CASES):
        yield from quantizing.against_onnxruntime(budgeted, runtime, rounds)
    if "operators" in wanted:  # Hundreds of cases, which must fit into minutes.
        yield from operators.against_onnxruntime(operators.matching(match), runtime, thread_count, max(rounds // 4, 1))
    fewer = max(rounds // 3, 2)  # For the parts whose margins are far wider than the noise.
    if "start" in wanted:
        yield from start.first_result(fewer)
    if "scaling" in wanted:
        yield from threads.scaling(runtime, fewer)
    if "crowding" in wanted:
        yield from threads.crowding(runtime, fewer)
    if "many-cores" in wanted:
        yield from many_cores.predicted(CORE_MODELS | FURTHER_MODELS, min(fewer, 3))
    if "bfloat16" in wanted:
        yield from in_bfloat16({name: MODELS[name] for name in _IN_BFLOAT16}, fewer)
    if "pytorch" in wanted:
        yield from pytorch.against_eager(rounds)


def save(folder: Path, tables: list[Table]) -> None:
    description = machine.description()
    heading = ", ".join(f"{name}: {value}" for name, value in description.items()) + "\n"
    (folder / "benchmark.md").write_text("\n".join([heading, *map(Table.to_markdown, tables)]))
    (folder / "benchmark.json").write_text(to_json(description, tables))
    if speeds := {
        row["model"]: row["speed"] for t in tables for row in t.rows if row.get("model") in MODELS and "speed" in row
    }:
        (folder / "benchmark.svg").write_text(bar_chart("Speed over the faster of ONNX Runtime and OpenVINO", speeds))


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"default: all of {', '.join(_PARTS)}; or rows: {', '.join(_ROWS)}")
    parser.add_argument("--runtime", choices=[*VARIANTS, *PEERS], default="arrayort", help="what races the peers")
    parser.add_argument("--rounds", type=int, default=21, help="fewer than 21 can be 20%% off")
    parser.add_argument("--output", type=Path, metavar="FOLDER", help="where to write benchmark.md, .json and .svg")
    single = parser.add_argument_group("for the part `operators`, which has a quarter of the rounds")
    single.add_argument("--match", default="", metavar="REGEX", help="only cases with this in their name or group")
    single.add_argument("--threads", type=int, default=0, help="for both runtimes; default: their own choice")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in _PARTS + _ROWS]:
        parser.error(f"no part or row {', '.join(unknown)}; there are {', '.join(_PARTS + _ROWS)}")
    if arguments.rounds < 2:
        parser.error("--rounds must be at least 2")
    if (arguments.match or arguments.threads) and arguments.names != ["operators"]:
        parser.error("--match and --threads need `operators` as the only part")
    if arguments.threads < 0:
        parser.error("--threads cannot be negative")
    try:
        if not operators.matching(arguments.match):
            parser.error(f"no operator case matches {arguments.match!r}")
    except re.error as error:
        parser.error(f"--match is not a regular expression: {error}")
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # They slow NumPy down.
        os.environ.pop(name, None)

    tables = []
    wanted = arguments.names or _PARTS
    for table in measure(wanted, arguments.runtime, arguments.rounds, arguments.match, arguments.threads):
        print(table.to_markdown(), flush=True)
        tables.append(table)
        if arguments.output:  # After each table, so that an interrupted run leaves what it has found.
            arguments.output.mkdir(parents=True, exist_ok=True)
            save(arguments.output, tables)
    return 0 if all(table.passed for table in tables) else 1


if __name__ == "__main__":
    sys.exit(main())
