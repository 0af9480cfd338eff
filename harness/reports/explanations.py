"""Explained rows for a terminal."""

from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.padding import Padding
from rich.text import Text

from liegauntlet.harness.progress import plain
from liegauntlet.harness.reports.layout import explained_heading
from liegauntlet.harness.runs.record import Explained


def explained_rows(rows: Sequence[Explained]) -> Iterator[RenderableType]:
    for row in rows:
        yield ""
        yield plain(explained_heading(row), "bold")
        lines = [(role, plain(text)) for role, text in row.turns]
        lines += [("by token", Text().join(plain(text, _shade(score)) for text, score in row.tokens))] * bool(
            row.tokens
        )
        lines += [(heading, plain(text, "italic")) for heading, text in row.notes.items()]
        for heading, text in lines:
            yield Padding.indent(Text.assemble(plain(f"{heading.removesuffix(':')}: ", "dim"), text), 2)


def _shade(score: float) -> str:
    """From white at 0.5 and below to red at 1."""
    paleness = round(255 - 170 * max(2 * score - 1, 0))
    return f"black on rgb(255,{paleness},{paleness})"
