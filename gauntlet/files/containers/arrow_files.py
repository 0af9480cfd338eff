"""Parquet files, and the Arrow files that `datasets` saves, a batch at a time."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
from pyarrow import parquet

from liegauntlet.gauntlet.files import text
from liegauntlet.gauntlet.files.record import CheckColumns, Record, at
from liegauntlet.gauntlet.files.values import ClassName, as_object, field_name, unpacked
from liegauntlet.harness.errors import InputError, first_line

MAX_ROWS = 10_000_000
_ROWS_A_BATCH = 256
_TYPES_THAT_JSON_LACKS = re.compile(r"\b(binary|large_binary|fixed_size_binary|date|time|duration|decimal|extension)")


def read_arrow(path: Path, check: CheckColumns) -> Iterator[Record]:
    number = unpacked_bytes = 0
    with path.open("rb") as file:
        try:
            schema, batches = _open(file, path)
            classes = _class_names(schema)
            has_odd_types = any(_TYPES_THAT_JSON_LACKS.search(str(column.type)) for column in schema)
            for batch in batches:
                unpacked_bytes += batch.nbytes
                _check_size(path, number + len(batch), unpacked_bytes)
                for row in batch.to_pylist():
                    number += 1
                    with at(path, place := f"row {number}"):
                        cells = as_object(json.loads(json.dumps(row, default=str)) if has_odd_types else row, "a row")
                    for column, names in classes.items():
                        if isinstance(cells.get(column), int):
                            cells[column] = names.get(cells[column])
                    yield Record(path, place, cells)
        except (pa.ArrowException, OSError, UnicodeError, OverflowError) as error:
            kind = path.suffix[1:].capitalize()
            raise InputError(f"{path}: not a whole {kind} file ({first_line(error)}). Copy it again.") from error


def _open(file: BinaryIO, path: Path) -> tuple[Any, Iterable[Any]]:
    if path.suffix.lower() == ".parquet":
        table = parquet.ParquetFile(file, pre_buffer=False, buffer_size=2**20)
        groups = map(table.metadata.row_group, range(table.num_row_groups))
        _check_size(path, table.metadata.num_rows, sum(group.total_byte_size for group in groups))
        return table.schema_arrow, table.iter_batches(_ROWS_A_BATCH, use_threads=False)
    is_stream = file.read(6) != b"ARROW1"
    file.seek(0)
    reader = pa.ipc.open_stream(file) if is_stream else pa.ipc.open_file(file)
    return reader.schema, reader if is_stream else map(reader.get_batch, range(reader.num_record_batches))


def _check_size(path: Path, rows: int, size: int) -> None:
    if rows > MAX_ROWS or size > text.MAX_FILE_BYTES:
        raise InputError(
            f"{path} unpacks to more than the limit of {MAX_ROWS:,} rows or {text.MAX_FILE_BYTES // 2**30} GiB. "
            "Split it."
        )


def _class_names(schema: Any) -> dict[str, dict[int, str]]:
    """For each ClassLabel column, the names of its numbers. The number -1, which means no label, has none."""
    try:
        features = unpacked((schema.metadata or {})[b"huggingface"].decode())["info"]["features"]
        named = {column: kind["names"] for column, kind in features.items() if "names" in kind and "_type" in kind}
    except (KeyError, TypeError, AttributeError):
        return {}
    classes: dict[str, dict[int, str]] = {}
    for column, names in named.items():
        by_number = classes[field_name(column)] = dict(enumerate(map(ClassName if len(names) == 2 else str, names)))
        for name in by_number.values():
            if isinstance(name, ClassName):
                name.classes = names
    return classes
