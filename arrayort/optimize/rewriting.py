"""Rules, and the driver that applies them.

A rule is a pattern and a function of the names that the pattern binds. The function edits nothing: it returns an
existing value, new nodes to `Emit`, or why it `Declined`. A dict of `Emit`s replaces several outputs, by position.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from arrayort.graph.emitting import Emit, Operand, Result, emitted_nodes
from arrayort.graph.ir import Node, Value
from arrayort.graph.provenance import Fate, Origin, Rewrite, note
from arrayort.limits import MERGED_NODES
from arrayort.optimize.editor import Editor
from arrayort.optimize.patterns import Match, Pattern, root_op_types

_LOG = logging.getLogger("arrayort.optimize")


@dataclass(frozen=True)
class Declined:
    reason: str


Replacement: TypeAlias = Value | Emit | dict[int, Emit]
Outcome: TypeAlias = Replacement | Declined
Decision: TypeAlias = Callable[..., Outcome]


@dataclass(frozen=True)
class Rule:
    name: str
    pattern: Pattern
    decide: Decision
    opt_in: bool = False


class RuleSet:
    """A decorator that collects rules under their functions' names. Earlier rules are tried first."""

    def __init__(self) -> None:
        self.rules: list[Rule] = []

    def __call__(self, pattern: Pattern, *, opt_in: bool = False) -> Callable[[Decision], Decision]:
        def register(decide: Decision) -> Decision:
            self.rules.append(Rule(decide.__name__, pattern, decide, opt_in))
            return decide

        return register

    def without(self, disabled: Collection[str], enabled: Collection[str] = ()) -> dict[str, list[Rule]]:
        """The rules that are not `disabled`, by root operator.

        An opt-in rule must be `enabled`, and then comes first.
        """
        index: dict[str, list[Rule]] = {}
        for rule in sorted(self.rules, key=lambda rule: not rule.opt_in):
            if rule.name not in disabled and (rule.name in enabled or not rule.opt_in):
                for op_type in root_op_types(rule.pattern):
                    index.setdefault(op_type, []).append(rule)
        return index


def apply_rules(rules: Mapping[str, Sequence[Rule]], editor: Editor, spared: Collection[Origin] = ()) -> None:
    """One sweep from the inputs. New nodes are offered to the rules at once, so small rules add up to large ones."""
    for node in editor.sweep():
        pending = [node]
        while pending:
            root = pending.pop()
            pending += reversed(_rewrite(editor, root, rules.get(root.op_type, ()), spared))
    editor.graph.sort()


def _rewrite(editor: Editor, root: Node, rules: Sequence[Rule], spared: Collection[Origin]) -> list[Node]:
    """Apply the first rule that holds, and return the nodes that it added, producers first."""
    for rule in rules:
        for match in rule.pattern.matches(root.outputs[0], Match({}, ())):
            if spared and any(origin in spared for node in match.nodes for origin in node.origins):
                continue
            outcome = rule.decide(**match.bindings)
            if not isinstance(outcome, Declined):
                outcome = _objection(editor, match.nodes, outcome) or outcome
            if not isinstance(outcome, Declined):
                return _replace(editor, match.nodes, outcome, rule.name)
            _LOG.debug("%s declined %s: %s", rule.name, root.label, outcome.reason)
    return []


def _objection(editor: Editor, matched: Sequence[Node], replacement: Replacement) -> Declined | None:
    """Why the replacement is unsafe, if it is: above all, that a value which would vanish is still needed."""
    if not isinstance(replacement, Value) and any(len(node.origins) >= MERGED_NODES for node in matched[:-1]):
        return Declined(f"it would stand for more than {MERGED_NODES} of the model's nodes")
    parts: Mapping[int, Operand] = replacement if isinstance(replacement, dict) else {0: replacement}
    kept = {value for part in parts.values() for value in _values_read(part)}
    replaced = [matched[-1].outputs[position] for position in parts]
    for value in (value for node in matched for value in node.outputs if value not in replaced):
        if editor.graph.is_output(value):
            return Declined(f"'{value.name}' is a graph output")
        if value in kept or any(user not in matched for user in value.users):
            return Declined(f"'{value.name}' is used elsewhere")
    if editor.admits is not None:
        trial = {emit: Value("trial") for emit in parts.values() if isinstance(emit, Emit)}
        if not all(map(editor.admits, emitted_nodes(trial, "trial", ()))):
            return Declined("it needs an operator that the model's opset lacks")
    return None


def _values_read(operand: Operand) -> Iterator[Value]:
    if isinstance(operand, Value):
        yield operand
    elif isinstance(operand, Result):
        yield from _values_read(operand.emit)
    elif isinstance(operand, Emit):
        for inner in operand.inputs:
            yield from _values_read(inner)


def _replace(editor: Editor, matched: Sequence[Node], replacement: Replacement, rule: str) -> list[Node]:
    root, added = matched[-1], []
    if isinstance(replacement, Value):
        why = Rewrite(Fate.REMOVED, rule, replacement.name)
        editor.replace_uses(root.outputs[0], replacement)
    else:
        origins = tuple(dict.fromkeys(origin for node in matched for origin in node.origins))
        why = Rewrite(Fate.FUSED if len(matched) > 1 and len(origins) > 1 else Fate.REWRITTEN, rule)
        note(origins, why)
        parts = replacement if isinstance(replacement, dict) else {0: replacement}
        # A result keeps its Value object, and so keeps its users and the type known so far.
        results = {emit: root.outputs[position] for position, emit in parts.items()}
        added = [editor.add(node) for node in emitted_nodes(results, root.name, origins)]
    editor.remove(root, why)
    return added
