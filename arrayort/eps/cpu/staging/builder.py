"""Builds one LLVM function. `for i in k.range(n)` and `with k.when(test)` become that function's loops and branches."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from itertools import count

from arrayort.eps.cpu.staging.pointers import Pointer
from arrayort.eps.cpu.staging.target import Target
from arrayort.eps.cpu.staging.values import Operand, Staged, Variable, literal

ENTRY_POINT = "entry_point"


class Builder:
    def __init__(self, target: Target) -> None:
        self.target, self.lanes = target, target.lanes
        self._names = count()
        self._parameters: list[str] = []
        self._stack: list[str] = []
        self._body: list[str] = []
        self._declarations: dict[str, str] = {}

    def source(self) -> str:
        # Without the width, LLVM splits 512-bit vectors in two on Intel's CPUs.
        attributes = f'nounwind "min-legal-vector-width"="{self.lanes * 32}" "no-builtins"'
        head = f"define void @{ENTRY_POINT}({', '.join(self._parameters)}) {attributes} {{"
        return "\n".join([*self._declarations.values(), head, *self._stack, *self._body, "ret void", "}"])

    def emit(self, instruction: str) -> None:
        self._body.append(instruction)

    def assign(self, instruction: str) -> str:
        name = self._new_name()
        self._body.append(f"{name} = {instruction}")
        return name

    def integer_parameter(self) -> Staged:
        value = Staged(self, self._new_name(), "i64")
        self._parameters.append(str(value))
        return value

    def pointer_parameter(self, element: str) -> Pointer:
        pointer = Pointer(self, self._new_name(), element)
        self._parameters.append(str(pointer))
        return pointer

    def integer(self, value: Operand, element: str = "i64") -> Staged:
        return value if isinstance(value, Staged) else Staged(self, literal(value, element, 0), element)

    def vector(self, number: float, element: str = "float") -> Staged:
        return Staged(self, literal(number, element, self.lanes), element, self.lanes)

    def lane_numbers(self, element: str) -> Staged:
        return Staged(self, f"<{', '.join(f'{element} {lane}' for lane in range(self.lanes))}>", element, self.lanes)

    def stack(self, element: str, size: int = 1) -> Pointer:
        name = self._new_name()
        self._stack.append(f"{name} = alloca [{size} x {element}], align 64")
        return Pointer(self, name, element)

    def pointer_at(self, address: Staged, element: str) -> Pointer:
        return Pointer(self, self.assign(f"inttoptr {address} to ptr"), element)

    def address_of(self, pointer: Pointer) -> Staged:
        return Staged(self, self.assign(f"ptrtoint {pointer} to i64"), "i64")

    def external(self, name: str, result: str, *arguments: Staged | Pointer) -> str:
        """Declares a function and returns the instruction that calls it."""
        types = ", ".join("ptr" if isinstance(argument, Pointer) else argument.type for argument in arguments)
        self._declarations[name] = f"declare {result} @{name}({types})"
        return f"call {result} @{name}({', '.join(map(str, arguments))})"

    def call(self, address: Staged, *arguments: Operand | Pointer) -> None:
        """Calls another staged function."""
        passed = (str(argument if isinstance(argument, Pointer) else self.integer(argument)) for argument in arguments)
        self.emit(f"call void {self.pointer_at(address, 'i8').name}({', '.join(passed)})")

    @contextmanager
    def when(self, condition: Staged) -> Iterator[None]:
        inside, after = self._new_name(), self._new_name()
        self._branch(f"br {condition}, label {inside}, label {after}", inside)
        yield
        self._branch(f"br label {after}", after)

    @contextmanager
    def repeat_while(self, condition: Callable[[], Staged]) -> Iterator[None]:
        test, inside, after = self._new_name(), self._new_name(), self._new_name()
        self._branch(f"br label {test}", test)
        self._branch(f"br {condition()}, label {inside}, label {after}", inside)
        yield
        self._branch(f"br label {test}", after)

    def cases(self, condition: Staged) -> Iterator[bool]:
        """Stages the body twice: as the branch for True, then as the branch for False."""
        if_true, if_false, after = self._new_name(), self._new_name(), self._new_name()
        self._branch(f"br {condition}, label {if_true}, label {if_false}", if_true)
        yield True
        self._branch(f"br label {after}", if_false)
        yield False
        self._branch(f"br label {after}", after)

    def range(self, stop: Operand, *, start: Operand = 0, step: Operand = 1) -> Iterator[Staged]:
        index = Variable(self.integer(start))
        with self.repeat_while(lambda: index.get() < stop):
            yield index.get()
            index.add(step)

    @contextmanager
    def wide(self, lanes: int) -> Iterator[None]:
        """Inside this block, a vector has `lanes` lanes."""
        outer, self.lanes = self.lanes, lanes
        yield
        self.lanes = outer

    def abreast(self, vectors: int) -> AbstractContextManager[None]:
        """Inside this block, a vector is `vectors` times as wide, which must be a power of two.

        LLVM then interleaves the instructions of the parts. A CPU does not look far enough ahead to overlap long
        chains, such as a polynomial's, that follow each other.
        """
        return self.wide(self.lanes * vectors)

    def vectors(self, stop: Staged, *, start: Operand = 0, abreast: int = 1) -> Iterator[tuple[Staged, Staged | None]]:
        """Walks a line as (index, mask). Stages the body for whole vectors, with no mask, and again for the rest."""
        if abreast > 1:
            with self.abreast(abreast):
                first, start = start, stop - (stop - start) % self.lanes
                for index in self.range(start, start=first, step=self.lanes):
                    yield index, None
        whole = stop - (stop - start) % self.lanes
        for index in self.range(whole, start=start, step=self.lanes):
            yield index, None
        with self.when(whole < stop):
            yield whole, self.first_lanes(stop - whole)

    def first_lanes(self, number: Staged) -> Staged:
        return self.lane_numbers("i32") < number.at_most(self.lanes).convert("trunc", "i32")

    def _new_name(self) -> str:
        return f"%v{next(self._names)}"

    def _branch(self, jump: str, next_block: str) -> None:
        self._body += [jump, f"{next_block[1:]}:"]
