"""CSV and TSV files, as spreadsheets and people save them."""

import csv
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from liegauntlet.gauntlet.files.record import CheckColumns, Record, at
from liegauntlet.gauntlet.files.text import MAX_LINE_CHARACTERS, read_lines
from liegauntlet.gauntlet.files.values import field_name
from liegauntlet.harness.errors import InputError

_SEPARATORS = ",;\t|"
_LINES_TO_SEARCH = 50
_MOST_COLUMNS = 20_000


def read_table(path: Path, check: CheckColumns) -> Iterator[Record]:
    """The header is the first line whose columns pass the check, which also settles the separator."""
    header_line, separator, header = _find_header(path, check)
    if repeated := [name for name in header if name and header.count(name) > 1]:
        raise InputError(f"{path}, line {header_line}: two columns are named {repeated[0]!r}.")
    named = max(index for index, name in enumerate(header) if name) + 1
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
        if not any(cells) or list(map(str.lower, cells)) == header:
            continue
        if len(cells) < named or any(cells[named:]):
            advice = f" Put text that holds {separator!r} in double quotes." if len(cells) > named else ""
            raise InputError(f"{path}, line {number}: {len(cells)} cells under a header of {named}.{advice}")
        yield Record(path, f"line {number}", dict(zip(header, cells, strict=False)))


def _find_header(path: Path, check: CheckColumns) -> tuple[int, str, list[str]]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    refusals: list[tuple[int, InputError]] = []
    for number, line in enumerate(islice(read_lines(path), _LINES_TO_SEARCH), start=1):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            if not any(map(str.strip, cells)) or len(cells) > _MOST_COLUMNS:
                continue
            header = list(map(field_name, cells))
            try:
                with at(path, f"line {number}"):
                    check(header)
            except InputError as error:
                refusals.append((sum(name.replace(" ", "_").isidentifier() for name in header), error))
            else:
                return number, separator, header
    if not refusals:
        raise InputError(f"{path}: found no header. The file is empty, or its first {_LINES_TO_SEARCH} lines are.")
    # Speak of the line that is most like a header, unless a sentence further down only happens to be.
    raise max(refusals, key=lambda refusal: min(refusal[0], 2))[1]
