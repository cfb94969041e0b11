"""What the benchmark found, as Markdown and as JSON."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

# Of a row: the names of the columns whose targets it misses.
MISSED = "missed"


@dataclass
class Table:
    """`columns` gives each one's format. A row may leave any of them out."""

    title: str
    columns: dict[str, str]
    rows: list[dict[str, Any]] = field(default_factory=list)

    def add(self, *cells: Any, **met: bool) -> None:
        """Each keyword names a column, and says whether its target was met."""
        row = {name: cell for name, cell in zip(self.columns, cells, strict=False) if cell is not None}
        self.rows.append(row | {MISSED: [name for name, is_met in met.items() if not is_met]})

    @property
    def passed(self) -> bool:
        return not any(row[MISSED] for row in self.rows)

    def to_markdown(self) -> str:
        def cell(row: dict[str, Any], name: str) -> str:
            values = row.get(name, ())
            parts = values if isinstance(values, tuple) else (values,)
            return " to ".join(format(x, self.columns[name]) for x in parts) + " **missed**" * (name in row[MISSED])

        rule = ["--:" if style else "---" for style in self.columns.values()]
        lines = [list(self.columns), rule, *([cell(row, name) for name in self.columns] for row in self.rows)]
        return "\n".join([f"### {self.title}", "", *(f"| {' | '.join(line)} |" for line in lines), ""])


def to_json(machine: dict[str, Any], tables: list[Table]) -> str:
    return json.dumps({"machine": machine, "tables": list(map(asdict, tables))}, indent=1)
