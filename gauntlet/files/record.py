"""What containers hand to shapes: a row of a file, which knows its place."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from liegauntlet.harness.errors import InputError
from liegauntlet.harness.progress import Progress

# Raises an InputError unless these are a row's columns. It tells a header from a title, and a row from a wrapper.
CheckColumns = Callable[[Collection[str]], object]


class Record(NamedTuple):
    """`place` is like "line 3" or "row 3", from 1. The keys of `cells` are in lower case."""

    path: Path
    place: str
    cells: dict[str, Any]


class DataFile(NamedTuple):
    """A file of a dataset, and the split that its folder or repository puts it in."""

    path: Path
    split: str | None = None


@contextmanager
def at(path: Path, place: str) -> Iterator[None]:
    """Put the place before the message of an error."""
    try:
        yield
    except InputError as error:
        stop = "" if str(error).endswith((".", "?")) else "."
        raise InputError(f"{path}, {place}: {error}{stop}") from error


def warn(message: str) -> None:
    """For what a user must hear even in a quiet run: rows that were moved, left out or left unlabelled."""
    Progress().say(message)
