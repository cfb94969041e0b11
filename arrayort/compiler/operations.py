"""Nodes and groups as the compiler keeps them. They hold nothing of the graph, so that its weights can be freed."""

from collections.abc import Callable, Container, Hashable, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

from arrayort.array.host import HOST
from arrayort.compiler.reporting import Note
from arrayort.compiler.weights import Weight
from arrayort.errors import attributed

OMITTED = 0  # The slot of an input that a node leaves out.


class Role(Enum):
    """What a recording depends on: only an argument's form, or its values too."""

    FORM = auto()
    VALUE = auto()


class Argument(NamedTuple):
    slot: int  # OMITTED for a constant too.
    role: Role = Role.FORM
    weight: Weight | None = None


class Operation(NamedTuple):
    """One node. Values pass between operations through numbered slots."""

    key: int  # Equal, within a session, for operations that compute the same function.
    kernel: Callable[..., Sequence[Any]]  # Called as `kernel(xp, *inputs)`.
    arguments: Sequence[Argument]
    outputs: Sequence[int]
    label: str
    note: Note
    position: int = 0  # The node's position among the nodes of its claim.
    host_inputs: Container[int] = ()
    is_static: bool = False  # The node computes on shapes and constants only, so NumPy runs it while recording.
    is_light: bool = False
    is_view: bool = False
    must_be_exact: bool = False  # The result feeds a comparison, a rounding or a cast.
    may_be_rehearsed: bool = True
    is_custom: bool = False  # A user's code, which is never traced with symbols.

    @property
    def inputs(self) -> list[int]:
        return [argument.slot for argument in self.arguments]

    def on_numpy(self, *inputs: Any, xp: Any = HOST) -> Sequence[Any]:
        """Runs the operation on NumPy. Constants come from the operation's weights, so their inputs may be None."""
        given = [
            x if held.weight is None else held.weight.array for x, held in zip(inputs, self.arguments, strict=True)
        ]
        try:
            return self.kernel(xp, *given)
        except Exception as error:
            raise attributed(error, self.label) from error


class Group:
    """Operations that are traced together, and so may share kernels."""

    def __init__(
        self,
        operations: Sequence[Operation],
        needed: Container[int],
        exported: Container[int],
        number: Callable[[Hashable], int],
    ) -> None:
        """`needed` has the slots that are read outside the group. Slots in `exported` are produced in C order."""
        self.operations, self.is_static = operations, operations[0].is_static
        self.is_custom = any(operation.is_custom for operation in operations)
        self.lead = min(operations, key=lambda operation: (operation.is_light, operation.is_view))
        results = [slot for operation in operations for slot in operation.outputs]
        self.arguments = list(dict.fromkeys(x for each in operations for x in each.arguments if x.slot not in results))
        self.weights = [argument.weight for argument in self.arguments]
        self.outputs = [slot for slot in results if slot in needed or self.is_static]
        self.in_c_order = [slot in exported for slot in self.outputs]

        # A trace numbers the group's arguments first, and then the results of each operation in turn.
        places: dict[Hashable, int] = {place: at for at, place in enumerate([*self.arguments, *results])}
        self.wiring = [
            tuple([places[x.slot if x.slot in results else x] for x in each.arguments]) for each in operations
        ]
        self.output_places = [places[slot] for slot in self.outputs]
        functions = [(operation.key, operation.must_be_exact) for operation in operations]
        roles = [(argument.role, argument.weight is None) for argument in self.arguments]
        results_given = zip(self.output_places, self.in_c_order, strict=True)
        self.signature = number((self.is_static, (*functions,), (*roles,), (*self.wiring,), (*results_given,)))

    @property
    def inputs(self) -> list[int]:
        return [argument.slot for argument in self.arguments]

    @property
    def positions(self) -> range:
        """The positions of the nodes that a profile charges for the group's time: the lead, and the nodes after it."""
        following = {operation.position for operation in self.operations if operation.position >= self.lead.position}
        whole = range(self.lead.position, self.lead.position + len(following))
        return whole if following == set(whole) else whole[:1]
