"""Generation inside the graph. The bodies run on the node's device, and tokens are chosen by NumPy on the host."""

from arrayort.ops.contrib.generation import attention, searches, tokens  # noqa: F401
