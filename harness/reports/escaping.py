"""Users' text for a spreadsheet and for Markdown, where it must stay text."""

import csv
import re
from collections.abc import Iterable, Sequence
from typing import TextIO

from liegauntlet.harness.progress import printable

_FORMULA = re.compile(r"(?!-?[\d.]+\Z)(\s*[=+\-@]|[\t\r])")
# With the braces of templates that render Markdown, and the dollars of its mathematics.
_MARKUP = re.compile(r"[\\`*_{}\[\]|#~$!]")


def write_csv(file: TextIO, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    table = csv.writer(file)
    for rows_or_header in ([header], rows):
        table.writerows(
            [f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row]
            for row in rows_or_header
        )


def markdown_text(text: str) -> str:
    escaped = _MARKUP.sub(r"\\\g<0>", printable(text).replace("\n", " "))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
