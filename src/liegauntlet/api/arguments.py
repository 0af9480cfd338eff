"""Keywords that may be given in more than one form."""

from collections.abc import Mapping, Sequence
from typing import Any

from liegauntlet.harness.errors import InputError

Columns = Mapping[str, str] | Sequence[str] | None


def distinct(given: Any) -> list[Any]:
    """One item, several or None, as a list in which no name stands twice."""
    items = [] if given is None else given if isinstance(given, list | tuple) else [given]
    return [item for at, item in enumerate(items) if not (isinstance(item, str) and item in items[:at])]


def column_map(given: Columns) -> Mapping[str, str]:
    """From a mapping, or from FIELD=NAME texts."""
    if isinstance(given, Mapping):
        return given
    columns: dict[str, str] = {}
    for text in distinct(given):
        field, _, name = text.partition("=")
        if not (field and name) or field in columns:
            raise InputError(f"--column {text}: give each field once, as FIELD=NAME, such as prompt=question.")
        columns[field] = name
    return columns
