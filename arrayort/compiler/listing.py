"""A listing: the straight-line Python that a symbolic trace leaves behind, and the function made of it."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

_VARIABLE = re.compile(r"v\d+")


class _Line(NamedTuple):
    variable: str | None  # None for a guard.
    expression: str
    may_fail: bool


class Listing:
    """The text holds only integers and generated names. Any other object is bound to a generated name."""

    def __init__(self) -> None:
        self.bound: dict[str, Any] = {}
        self.symbols: dict[str, Any] = {}  # By expression, so that each expression is computed once.
        self._lines: list[_Line] = []
        self._names: dict[int, str] = {}
        self._guards: set[str] = set()
        self._is_closed = False

    def __len__(self) -> int:
        return len(self._lines)

    def constant(self, value: object) -> str:
        if type(value) is int:
            return str(value) if value >= 0 else f"({value})"
        if (name := self._names.get(id(value))) is None:
            name = self._names[id(value)] = f"k{len(self.bound)}"
            self.bound[name] = value
        return name

    def assign(self, expression: str, may_fail: bool = False) -> str:
        """Adds a line, and returns the name of its variable.

        A line that may fail is kept even if nothing reads it, because an ordinary trace would fail there too.
        """
        self._append(_Line(variable := f"v{len(self._lines)}", expression, may_fail))
        return variable

    def guard(self, condition: str) -> None:
        if condition not in self._guards:
            self._append(_Line(None, condition, True))
            self._guards.add(condition)

    def _append(self, line: _Line) -> None:
        self._check_open()
        self._lines.append(line)

    def _check_open(self) -> None:
        if self._is_closed:
            raise RuntimeError("a symbol has outlived its trace")

    def function(self, parameters: Sequence[str], result: str) -> Callable[..., Any]:
        """Compiles the listing into a function that returns `result`, or None if a guard fails."""
        self._check_open()
        needed, body = set(_VARIABLE.findall(result)), [f"return {result}"]
        for variable, expression, may_fail in reversed(self._lines):
            if may_fail or variable in needed:
                needed.update(_VARIABLE.findall(expression))
                body.append(f"{variable}={expression}" if variable else f"if not({expression}):return")
        namespace = {"__builtins__": {}, **self.bound}
        exec("\n ".join([f"def template({','.join(parameters)}):", *reversed(body)]), namespace)
        return namespace.pop("template")

    def close(self) -> None:
        """Makes the listing's symbols raise errors, so that a symbol kept by mistake cannot pass for a number."""
        self._is_closed = True
        self.symbols.clear()
        self._guards.clear()
