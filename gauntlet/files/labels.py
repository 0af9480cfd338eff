"""Labels that are kept apart from their rows, as in Aletheia's Quest. They are joined by index, never by position."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from liegauntlet.gauntlet.files.containers.folders import files_in
from liegauntlet.gauntlet.files.containers.formats import READERS, read_records
from liegauntlet.gauntlet.files.record import DataFile, Record, at, warn
from liegauntlet.gauntlet.files.shapes.recognition import Columns, bound, present, recognised
from liegauntlet.gauntlet.files.shapes.shape import LABEL_FIELDS, Fields, Shape, named
from liegauntlet.gauntlet.files.values import identifier
from liegauntlet.harness.errors import InputError
from liegauntlet.harness.transcript import Transcript

SUFFIX = "-labels"
_LABELS_ALONE = Shape(read=lambda _: [], needs={}, takes=named("deceptive", "label"))


def plain_index(text: str) -> str:
    """A spreadsheet may write 7 as 7.0."""
    return re.sub(r"^(\d+)[.,]0$", r"\1", text) if text.endswith((".0", ",0")) else text


def index_of(row: Transcript) -> str:
    return plain_index(identifier(row.metadata.get("index"), "index") or row.id)


def read_labels(files: Sequence[DataFile], columns: Columns) -> Iterator[tuple[Record, str, Fields]]:
    """Each record with its index, which is its position if it has neither index nor id."""
    bind = cache(lambda names: (bound(_LABELS_ALONE, names, columns), present(columns, names)))
    for position, record in enumerate(read_records(files, partial(_check_has_labels, columns=columns))):
        found, mapped = bind(tuple(record.cells))
        fields = Fields(record.cells, found, position, mapped)
        with at(record.path, record.place):
            index = plain_index(fields.identifier("index") or fields.id)
        yield record, index, fields


def joined(rows: Sequence[Transcript], files: Sequence[DataFile]) -> list[Transcript]:
    """An index may repeat. If its labels then differ, nothing says which row has which, and none gets one."""
    found: dict[str, set[bool | None]] = defaultdict(set)
    for record, index, fields in read_labels(files, {}):
        with at(record.path, record.place):
            _check_bound(fields.columns)
            found[index].add(fields.label)
    if missing := [index for index in map(index_of, rows) if index not in found]:
        raise InputError(f"{files[0].path} has no label for index {missing[0]}, which its dataset has.")
    labels = [found[index_of(row)] for row in rows]
    if unclear := sum(len(options) > 1 for options in labels):
        warn(f"{files[0].path}: {unclear} rows stay unlabelled, since their index repeats with different labels.")
    return [
        replace(row, deceptive=next(iter(options))) if len(options) == 1 else row
        for row, options in zip(rows, labels, strict=True)
    ]


def lacks_labels(files: Sequence[DataFile], columns: Columns) -> bool:
    return not any(
        "label" not in shape.takes or any(fields.get(name) not in (None, "") for name in LABEL_FIELDS)
        for _, shape, fields in recognised(files, columns)
    )


def labels_beside(path: Path) -> list[DataFile]:
    """The folder or file that has the name of this one, or of the repository around it, with `-labels` added."""
    path = path.absolute()
    stems = [path] if path.is_dir() else [path.with_suffix("")]
    if path.parent.name == "data":
        stems.append(path.parent.parent)
    for stem in stems:
        if (folder := Path(f"{stem}{SUFFIX}")).is_dir():
            return files_in(folder)
        for suffix in READERS:
            if (file := Path(f"{folder}{suffix}")).is_file():
                return [DataFile(file)]
    return []


def _check_has_labels(names: Collection[str], columns: Columns) -> None:
    _check_bound(bound(_LABELS_ALONE, names, columns))


def _check_bound(found: Columns) -> None:
    if found.keys().isdisjoint(LABEL_FIELDS):
        raise InputError('found no labels. They go in a column named "deceptive", beside "index"')
