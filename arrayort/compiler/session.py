"""What the regions of one session share, and what they need of a device."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import count
from typing import Any, NamedTuple, Protocol
from weakref import WeakKeyDictionary, proxy

from arrayort.array.checks import Shape
from arrayort.array.protocol import Array, DType
from arrayort.compiler.cache import Cache
from arrayort.compiler.operations import Operation
from arrayort.compiler.recorder import Recorder
from arrayort.compiler.recording import Recording
from arrayort.compiler.weights import WeightStore
from arrayort.graph.ir import Node, Value


class Direct(NamedTuple):
    """A replay's call that needs no run scope. Each result is a new array in C order, of the shape and dtype here."""

    call: Callable[[Sequence[Array]], list[Array]]
    shapes: Sequence[Shape]
    dtypes: Sequence[DType]


class Replay(Protocol):
    """Runs one recording, from any number of threads at once.

    It may also have `repeat`, for loops, and if it sets `has_direct`, a method `direct` that gives a `Direct`.
    """

    recording: Recording
    held_bytes: int  # Memory that the replay holds beyond the recording, such as copies of its constants.

    def __call__(self, inputs: Sequence[Array], clock: list[int] | None = None) -> list[Array]:
        """The inputs have the forms that were recorded. `clock` gets the time before and after each stretch."""


class Compiler(ABC):
    """One session's compiler, shared by the graph and the bodies within it.

    A provider's subclass brings the kernels.
    """

    name: str  # In explanations, the first word of each kernel's name.
    fallback = "numpy"  # In explanations: what runs a node that does not compile.
    overrides: Mapping[Any, Callable[..., Any]]

    def __init__(self) -> None:
        self.cache = Cache()
        weak: Compiler = proxy(self)  # A cycle would keep the weights until the next garbage collection.
        self.weights = WeightStore(lambda *call: weak.prepare(*call), self.cache.add_weights)
        self._numbers: dict[Hashable, int] = {}
        self._identities: WeakKeyDictionary[Value, int] = WeakKeyDictionary()
        self._serials = count()

    def number(self, signature: Hashable) -> int:
        """A number that is equal for equal signatures, and quicker to hash."""
        return self._numbers.setdefault(signature, next(self._serials))

    def identity(self, constant: Value) -> int:
        return self._identities.setdefault(constant, next(self._serials))

    def takes_epilogue(self, node: Node) -> bool:
        """Whether the node's kernel can apply an epilogue.

        If not, the light nodes after it join their reader instead.
        """
        return True

    def eagerly(self, operation: Operation) -> Callable[..., Sequence[Any]]:
        """The function that runs an operation which does not compile."""
        return operation.on_numpy

    def to_host(self, value: Any) -> Array:
        return value

    def prepare(
        self, function: Callable[..., Any], arrays: Sequence[Array | None], settings: Mapping[str, Hashable]
    ) -> Array:
        """Runs an override's preparation of weights."""
        from arrayort.compiler.region import evaluate  # Preparing weights is itself a region's work.

        return evaluate(self, function, arrays, settings)

    @abstractmethod
    def recorder(self, tables: dict[Hashable, Array]) -> Recorder:
        """A recorder for one group. The recorders of one recording may share constants through `tables`."""

    def load_kernels(self, kernels: Sequence[Any]) -> None:  # noqa: B027
        """Lets a provider compile a recording's new kernels together, before each kernel is asked for its address."""

    @abstractmethod
    def replay(self, recording: Recording) -> Replay: ...

    @abstractmethod
    def address_of(self, array: Array) -> int:
        """The address at which kernels find the array, valid for as long as the array lives."""
