"""Reports as pandas tables. pandas is not a dependency, and is imported only here."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any


def dataframe(rows: Iterable[Mapping[str, Any]], columns: Sequence[str]) -> Any:
    try:
        import pandas
    except ImportError as error:
        raise ImportError("to_dataframe() needs pandas: pip install pandas") from error
    return pandas.DataFrame(list(rows), columns=list(columns))
