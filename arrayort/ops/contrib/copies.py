"""The copies between devices in a model that ONNX Runtime has optimised and saved. arrayort places its own."""

from arrayort.ops.contrib.domain import same_as_input
from arrayort.ops.registry import Kind, op
from arrayort.ops.views import identity

for _op_type in ("MemcpyFromHost", "MemcpyToHost"):
    op(_op_type, since=1, kind=Kind.VIEW, infer=same_as_input)(identity)
