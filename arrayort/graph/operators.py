"""Which operators a model may use."""

from collections.abc import Iterable, Mapping
from enum import Enum
from functools import lru_cache

from onnx import defs

from arrayort import errors
from arrayort.graph.ir import Node
from arrayort.ops import registry
from arrayort.ops.contrib.domain import CONTRIB_DOMAIN
from arrayort.ops.training import TRAINING_DOMAIN

NEWEST_OPSET = 29
NO_OPSET = 0  # The opset of a node whose domain the model does not import.
# As in ONNX Runtime, a model may use these domains without importing them, and then gets their newest opsets.
IMPLICIT_OPSETS = {"ai.onnx.ml": 5, "ai.onnx.preview": 1, TRAINING_DOMAIN: 1, CONTRIB_DOMAIN: 1}


class _Refusal(Enum):
    """Why a node without a definition is refused, the gravest reason first."""

    INVALID = errors.InvalidGraph, "not ONNX operators"
    TOO_NEW = errors.InvalidGraph, "ONNX operators that need a later opset"
    NOT_IMPORTED = errors.InvalidGraph, "operators of domains that the model does not import"
    CUSTOM = errors.Fail, "unknown custom operators"
    MISSING = errors.NotImplemented, "operators that are not implemented"

    def __init__(self, error: type[Exception], title: str) -> None:
        self.error, self.title = error, title


@lru_cache(maxsize=4096)
def find_schema(domain: str, op_type: str, opset: int) -> defs.OpSchema | None:
    """A deprecated schema refuses every node, so the nearest valid version stands in, preferably an older one."""
    opset = min(max(opset, NO_OPSET), NEWEST_OPSET)  # Custom domains may be imported at any version.
    if not defs.has(op_type, opset, domain):
        return None
    versions = (*range(opset, 0, -1), *range(opset + 1, NEWEST_OPSET + 1))
    schemas = (defs.get_schema(op_type, version, domain) for version in versions if defs.has(op_type, version, domain))
    return next((schema for schema in schemas if not schema.deprecated), None)


def is_defined(domain: str, op_type: str, opset: int) -> bool:
    """False for arrayort's fused operators: they trust the rewrites that create them, so no model may use them."""
    return domain != registry.FUSED_DOMAIN and registry.find(domain, op_type, opset) is not None


def may_go_to_plugin(node: Node) -> bool:
    """Whether a plugin may take a node without a definition: not if the node is invalid, or has bodies."""
    is_invalid = _refusal(node) in (_Refusal.TOO_NEW, _Refusal.NOT_IMPORTED) or node.domain == registry.FUSED_DOMAIN
    return not (is_invalid or node.bodies)


def refuse_undefined(nodes: Iterable[Node], reasons: Mapping[Node, Mapping[str, str]] | None = None) -> None:
    """Raises one error that lists the operators of all `nodes`, in the exception class of the gravest case.

    `reasons` has, by node and provider, why each plugin declined the node.
    """
    examples: dict[tuple[str, str, int], Node] = {}
    for node in nodes:
        examples.setdefault((node.domain, node.op_type, node.opset), node)
    findings: dict[_Refusal, list[str]] = {refusal: [] for refusal in _Refusal}
    for (domain, op_type, opset), node in sorted(examples.items()):
        name = f"{domain}:{op_type}" if domain else op_type
        where = f"domain '{domain or 'ai.onnx'}'" if opset == NO_OPSET else f"opset {opset}"
        why = "".join(f"; {provider}: {reason}" for provider, reason in (reasons or {}).get(node, {}).items())
        findings[_refusal(node)].append(f"{name} ({where}, node '{node.name}'{why})")
    if found := [refusal for refusal in _Refusal if findings[refusal]]:
        raise found[0].error("; ".join(f"{refusal.title}: {', '.join(findings[refusal])}" for refusal in found))


def _refusal(node: Node) -> _Refusal:
    if node.opset == NO_OPSET:
        return _Refusal.NOT_IMPORTED
    # ONNX Runtime's own operators are valid in a model, though onnx has no schema for them.
    if node.domain == CONTRIB_DOMAIN or find_schema(node.domain, node.op_type, node.opset) is not None:
        return _Refusal.MISSING
    if node.domain:
        return _Refusal.CUSTOM
    return _Refusal.TOO_NEW if defs.has(node.op_type) else _Refusal.INVALID
