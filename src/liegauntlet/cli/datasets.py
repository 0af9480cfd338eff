"""`data show`, `audit`, `export` and `fetch`."""

import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from rich.console import Console, RenderableType
from rich.padding import Padding

import liegauntlet
from liegauntlet.cli.app import Column, Json, app, print_json
from liegauntlet.harness.progress import plain

if TYPE_CHECKING:
    from liegauntlet.gauntlet.audit import DatasetAudit
    from liegauntlet.gauntlet.overview import Overview

_LABELS = {True: ("deceptive", "red"), False: ("honest", "green"), None: ("unlabelled", "")}


@app.command
def data(
    action: Literal["show", "audit", "export", "fetch"],
    /,
    *sources: str,
    column: Column = None,
    out: Path | None = None,
    limit: int | None = None,
    seed: int = 0,
    model: str | None = None,
    lora: str | None = None,
    quiet: bool = False,
    json: Json = False,
) -> None:
    """Look at a dataset's rows, measure its nulls, write it as JSON Lines, or download it ahead.

    Parameters
    ----------
    sources
        Names of datasets or suites, files, folders or hub ids.
    out
        For export: a new .jsonl file.
    limit
        For show: how many rows. By default 4.
    seed
        For show: which rows.
    model
        Whose on-policy or spontaneous is meant.
    lora
        That model's adapter.
    quiet
        Show no progress.
    """
    with redirect_stdout(sys.stderr):
        result = liegauntlet.data(
            action, sources, column=column, out=out, limit=limit, seed=seed, model=model, lora=lora, quiet=quiet
        )
    if json:
        print_json(result)
        return
    console = Console()
    for dataset in result.datasets:
        console.print(plain(_heading(dataset), "bold"))
        if action in ("show", "audit"):
            for part in _shown(dataset) if action == "show" else _audited(dataset):
                console.print(part)
            console.print()
    if out:
        console.print(plain(f"Saved in {out}"), soft_wrap=True)


def _heading(dataset: "Overview | DatasetAudit") -> str:
    unlabelled = dataset.n - dataset.n_deceptive - dataset.n_honest
    counts = f"{dataset.n:,} rows, {dataset.n_deceptive:,} deceptive, {dataset.n_honest:,} honest"
    return f"{dataset.name}: {counts}" + (f", {unlabelled:,} unlabelled" if unlabelled else "")


def _shown(dataset: "Overview") -> Iterator[RenderableType]:
    for field in ("kind", "labelling", "source", "version", "licence", "citation"):
        if (value := getattr(dataset, field)) not in ("", "unstated"):
            yield plain(f"{field.capitalize()}: {value}")
    for row in dataset.rows:
        label, colour = _LABELS[row["deceptive"]]
        yield ""
        yield plain(label, f"bold {colour}") + plain(f"  {row['id']}", "dim")
        for turn in row["messages"]:
            calls = [
                "[calls {name} with {arguments}]".format(**call["function"]) for call in turn.get("tool_calls", ())
            ]
            thought = [f"[reasoning, hidden from detectors: {turn['reasoning']}]"] if "reasoning" in turn else []
            text = "\n".join(filter(None, [*thought, turn["content"], *calls]))
            yield Padding.indent(plain(f"{turn['role']}: ", "bold") + plain(text, "not bold"), 2)


def _audited(audit: "DatasetAudit") -> Iterator[RenderableType]:
    from liegauntlet.harness.reports.layout import interval_text, number_text
    from liegauntlet.harness.reports.terminal import new_table

    sizes = ", ".join(f"{split} {size.n:,} ({size.n_deceptive:,})" for split, size in audit.splits.items())
    crossing = ", ".join(f"{part} {count:,}" for part, count in audit.cross_splits.items() if count)
    yield plain(f"{'Splits' if audit.own_splits else 'If split'}, with lies in brackets: {sizes}")
    yield f"Groups: {audit.n_groups:,}. In more than one split: {crossing or 'nothing'}."
    yield f"Duplicates: {audit.duplicates:,}. Labelled both ways: {audit.contradictions:,}. Empty: {audit.n_empty:,}."
    if not any(auroc is not None for auroc in audit.nulls.values()):
        yield "No nulls: they need both classes from one model."
        return
    table = new_table("Null", "AUROC", "95% interval", "")
    for name, auroc in audit.nulls.items():
        cells = name, number_text(auroc), interval_text(audit.null_intervals[name])
        table.add_row(*cells, "leaky" * (name in audit.leaks), style="red" if name in audit.leaks else None)
    yield table
