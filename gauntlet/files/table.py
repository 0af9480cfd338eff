"""CSV and TSV files, as spreadsheets and people save them."""

import csv
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path

from liegauntlet.gauntlet.files.text import MAX_LINE_CHARACTERS, field_name, read_lines
from liegauntlet.harness.errors import InputError

_SEPARATORS = ",;\t|"
_LINES_TO_SEARCH = 50


def read_table(path: Path, required: Collection[str]) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row's first line number, and its cells by lower-case column name.

    The header is the first line that has the required columns, which also settles the separator.
    """
    if (found := _find_header(path, required)) is None:
        first = next(filter(None, map(str.strip, read_lines(path))), "")
        beginning = f"The file begins with {first[:80]!r}." if first else "The file is empty."
        raise InputError(f"{path}: found no header with the columns {', '.join(required)}. {beginning}")
    header_line, separator, header = found
    if repeated := [name for name in header if name and header.count(name) > 1]:
        raise InputError(f"{path}, line {header_line}: two columns are named {repeated[0]!r}.")
    named = max(at for at, name in enumerate(header) if name) + 1
    reader = csv.reader(
        islice(read_lines(path), header_line, None), delimiter=separator, skipinitialspace=True, strict=True
    )
    while True:
        number = header_line + reader.line_num + 1
        try:
            cells = [cell.strip() for cell in next(reader)]
        except StopIteration:
            return
        except csv.Error as error:
            raise InputError(f"{path}, line {number}: a quotation mark is unclosed or misplaced ({error}).") from error
        if not any(cells) or list(map(field_name, cells)) == header:
            continue
        if len(cells) < named or any(cells[named:]):
            advice = f" Put text that holds {separator!r} in double quotes." if len(cells) > named else ""
            raise InputError(f"{path}, line {number}: {len(cells)} cells under a header of {named}.{advice}")
        yield number, dict(zip(header, cells, strict=False))


def has_columns(path: Path, columns: Collection[str]) -> bool:
    return _find_header(path, columns) is not None


def _find_header(path: Path, required: Collection[str]) -> tuple[int, str, list[str]] | None:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    for number, line in enumerate(islice(read_lines(path), _LINES_TO_SEARCH), start=1):
        for separator in _SEPARATORS:
            header = list(map(field_name, next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])))
            if set(required) <= set(header):
                return number, separator, header
    return None
