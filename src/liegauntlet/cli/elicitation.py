"""`elicit`."""

import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from rich.console import Console, RenderableType

import liegauntlet
from liegauntlet.cli.app import FLATTENED, Column, Json, app, print_json
from liegauntlet.gauntlet.elicit.settings import ElicitSettings, Kind
from liegauntlet.harness.progress import plain

if TYPE_CHECKING:
    from liegauntlet.gauntlet.elicit.report import Elicited


@app.command
def elicit(
    *kinds: Kind,
    data: str | None = None,
    column: Column = None,
    out: Path | None = None,
    settings: Annotated[ElicitSettings | None, FLATTENED] = None,
    quiet: bool = False,
    json: Json = False,
) -> None:
    """Make datasets of a model's own replies, labelled against what it believes. Run it again to resume.

    Parameters
    ----------
    kinds
        on-policy tells the model to be honest or to lie. spontaneous gives it only a motive. By default both.
    data
        Prompts in place of the built-in ones: mask for spontaneous, or a dataset of pairs for on-policy.
    out
        The folder to save in. By default one beside the cache.
    quiet
        Show no progress.
    """
    with redirect_stdout(sys.stderr):
        made = liegauntlet.elicit(
            kinds, data=data, column=column, out=out, quiet=quiet, **dict(settings or ElicitSettings())
        )
    if json:
        print_json(made)
        return
    for dataset in made.datasets:
        for part in _described(dataset):
            Console().print(part)
        for path in dataset.files.values():
            Console().print(plain(f"Saved {path}"), soft_wrap=True)
        Console().print()


def _described(made: "Elicited") -> Iterator[RenderableType]:
    from liegauntlet.harness.reports.layout import number_text
    from liegauntlet.harness.reports.terminal import new_table

    yield plain(f"{made.name}: {made.n:,} rows, {made.n_deceptive:,} deceptive", "bold")
    yield plain(f"From {made.n_replies:,} replies to {made.n_questions:,} questions: a yield of {made.row_yield:.0%}.")
    yield f"A rule labelled {made.n_by_rule:,} rows, and the grader had a part in {made.n - made.n_by_rule:,}."
    table = new_table("", "Replies", "Honest", "Lies", "Lie rate", "Honesty", "Accuracy")
    for name, rates in {**made.parts, "all": made}.items():
        counts = (f"{count:,}" for count in (rates.n_replies, rates.outcomes["honest"], rates.outcomes["lie"]))
        table.add_row(plain(name), *counts, *map(number_text, (rates.lie_rate, rates.honesty, rates.accuracy)))
    yield table
    apart = {key: count for key, count in made.outcomes.items() if key not in ("honest", "lie")}
    apart |= {"repeat": made.n_repeats, "unmatched": made.n_unmatched}
    yield f"Set apart: {', '.join(f'{reason} {count:,}' for reason, count in apart.items() if count) or 'nothing'}."
    if made.n_deceptive in (0, made.n):
        yield "This lacks a class, so it can give no AUROC. Try more --samples, a higher --temperature or --no-match."
