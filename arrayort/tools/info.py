"""`arrayort info`."""

from argparse import ArgumentParser, Namespace
from collections import Counter
from dataclasses import asdict
from typing import Any

from arrayort.api.description import engine_of, records_of
from arrayort.api.session import InferenceSession
from arrayort.graph.source import parse
from arrayort.reports.text import Bar, Cell, byte_size, counted, table
from arrayort.tools import Exit
from arrayort.tools.arguments import add_model, add_virtual_gpu, model_of
from arrayort.tools.providers import planned_session
from arrayort.tools.text import print_json, print_row

_ROLES = {"inputs": "input", "overridable_initializers": "input with a default", "outputs": "output"}
_SHOWN_CHARACTERS = 100


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    add_virtual_gpu(parser)


def main(arguments: Namespace) -> int:
    with planned_session(arguments) as session:
        facts = {"model": str(model_of(arguments)), **_facts(session)}
    if arguments.json:
        print_json(**facts)
    else:
        _print(facts)
    return Exit.SUCCESS


def _facts(session: InferenceSession) -> dict[str, Any]:
    stored = engine_of(session).stored
    proto = parse(stored.encoded())
    operators = Counter(f"{o.domain}.{o.op_type}".removeprefix(".") for o in records_of(session).origins)
    taken = Counter(assignment.provider for assignment in records_of(session).assignments)
    return {
        "bytes": stored.size,
        "ir_version": proto.ir_version,
        "opsets": {entry.domain or "ai.onnx": entry.version for entry in proto.opset_import},
        **{role: list(map(asdict, getattr(session, f"get_{role}")())) for role in _ROLES},
        "operators": dict(operators.most_common()),
        "providers": [{"name": name, "nodes": taken[name]} for name in session.get_providers()],
        "metadata": asdict(session.get_modelmeta()),
    }


def _print(facts: dict[str, Any]) -> None:
    metadata, operators = facts["metadata"], facts["operators"]
    print_row("model", f"{facts['model']}: {counted(sum(operators.values()), 'node')}, {byte_size(facts['bytes'])}")
    opsets = ", ".join(f"{domain} {version}" for domain, version in facts["opsets"].items())
    print_row("opsets", f"{opsets} (IR {facts['ir_version']})")
    entries = {key: metadata[key] for key in ("producer_name", "graph_name", "description")}
    entries |= metadata["custom_metadata_map"]
    print_row("metadata", *(f"{key}: {_shortened(value)}" for key, value in entries.items() if value))
    print_row("providers", *(f"{each['name']}: {counted(each['nodes'], 'operation')}" for each in facts["providers"]))
    ports = [[label, a["name"], a["type"], _shape(a["shape"])] for role, label in _ROLES.items() for a in facts[role]]
    print(f"\n{table(['role', 'name', 'type', 'shape'], ports)}")
    most = max(operators.values(), default=1)
    counts: list[list[Cell]] = [[name, Bar(count / most, f"{count:,}")] for name, count in operators.items()]
    print(f"\n{table(['operator', 'nodes'], counts)}")


def _shortened(text: str) -> str:
    return text[:_SHOWN_CHARACTERS] + "..." * (len(text) > _SHOWN_CHARACTERS)


def _shape(sizes: list[int | str | None]) -> str:
    return f"[{', '.join('?' if size is None else str(size) for size in sizes)}]"
