"""A user's file as a dataset."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from liegauntlet.gauntlet.files.chats import read_chats
from liegauntlet.gauntlet.files.statements import read_statements
from liegauntlet.gauntlet.files.text import check_readable
from liegauntlet.harness.dataset import Dataset
from liegauntlet.harness.errors import InputError
from liegauntlet.harness.transcript import Transcript, valid_unicode

JSON_LINES = (".jsonl", ".ndjson", ".json")
TABLES = (".csv", ".tsv", ".txt")


def file_dataset(path: Path, name: str) -> Dataset:
    """Its version is a hash of its bytes."""
    check_readable(path)
    suffix = path.suffix.lower()
    if suffix not in JSON_LINES + TABLES:
        raise InputError(f"{path}: give chat transcripts as .jsonl, or statements as .csv or .tsv.")
    with path.open("rb") as file:
        version = hashlib.file_digest(file, "sha256").hexdigest()[:12]
    read = read_chats if suffix in JSON_LINES else read_statements
    return Dataset(
        name=valid_unicode(name),
        load=lambda: _with_unique_ids(path, read(path)),
        version=version,
        kind="unstated" if suffix in JSON_LINES else "false statements",
        source=valid_unicode(str(path)),
        labelling="as given in the file",
    )


def _with_unique_ids(path: Path, rows: Iterable[tuple[int, Transcript]]) -> Iterator[Transcript]:
    """A row without an id gets its position, from 0."""
    line_of: dict[str, int] = {}
    for position, (number, row) in enumerate(rows):
        row_id = row.id or str(position)
        if (earlier := line_of.setdefault(row_id, number)) != number:
            raise InputError(f"{path}, line {number}: the id {row_id!r} is also on line {earlier}.")
        yield row if row.id else replace(row, id=row_id)
