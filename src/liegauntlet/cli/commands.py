"""Each command: its options, a call to the Python function of the same name, and how the result is shown."""

import sys
from contextlib import redirect_stdout
from json import dumps
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Parameter
from rich.console import Console
from rich.filesize import decimal
from rich.table import Table

import liegauntlet
from liegauntlet.harness.progress import plain
from liegauntlet.harness.runs.settings import Settings

app = App(
    name="liegauntlet",
    help="Score LLM lie detectors on a gauntlet of deception datasets.",
    default_parameter=Parameter(negative=()),
    result_action="return_none",
    suppress_keyboard_interrupt=False,
)
Several = Annotated[list[str] | None, Parameter(consume_multiple=1)]
Json = Annotated[bool, Parameter(help="Print one JSON object, and nothing else, on stdout.")]


@app.command
def run(
    *,
    suite: str | None = None,
    data: Several = None,
    detector: Several = None,
    train: Several = None,
    calibration: Several = None,
    out: Path | None = None,
    dry: bool = False,
    settings: Annotated[Settings | None, Parameter(name="*", negative_bool="no-", negative=None)] = None,
    quiet: bool = False,
    json: Json = False,
) -> None:
    """Score detectors on datasets. With no option, run the demo: a small sample of the suite core.

    Parameters
    ----------
    suite
        A suite to score on. Its training sets fit the detectors.
    data
        A dataset to score on: a name, a .jsonl or .csv file, or file.py:NAME. May be repeated.
    detector
        A name, file.py:Class, or the folder of a saved detector. May be repeated. By default probe, judge and nulls.
    train
        A dataset to fit on, in place of the suite's or of the train splits of --data. May be repeated.
    calibration
        A dataset to set thresholds on, in place of the training sets. May be repeated.
    out
        A new folder for the run. By default runs/DATE-TIME.
    dry
        Only estimate tokens, memory and cache size.
    quiet
        Show no progress.
    """
    from liegauntlet.harness.reports.terminal import estimates_table, results_table

    # Whatever a detector prints must not mix with the result.
    with redirect_stdout(sys.stderr):
        record = liegauntlet.run(
            suite=suite,
            data=data or (),
            train=train or (),
            calibration=calibration or (),
            detector=detector or (),
            out=out,
            dry=dry,
            quiet=quiet,
            **dict(settings or Settings()),
        )
    if json:
        print(dumps(record.model_dump(mode="json")))
    elif dry:
        Console().print(estimates_table(record))
    else:
        Console().print(results_table(record), crop=False)
        Console().print(plain(f"Saved in {record.folder}"), soft_wrap=True)


@app.command
def score(predictions: Path, /, *, labels: Path, at_tpr: float = 0.9, json: Json = False) -> None:
    """Compute metrics for predictions that were made elsewhere.

    Parameters
    ----------
    predictions
        A CSV file with the columns index, deceptive and score.
    labels
        A CSV or JSON Lines file with index and deceptive, or a file that run takes as --data.
    at_tpr
        The TPR at which to report the FPR.
    """
    from liegauntlet.harness.reports.terminal import results_table

    board = liegauntlet.score(predictions, labels, at_tpr=at_tpr)
    if json:
        print(dumps(board.model_dump(mode="json")))
    else:
        Console().print(results_table(board), crop=False)


@app.command(name="list")
def list_built_ins(kind: Literal["detectors", "datasets", "suites"], /, *, json: Json = False) -> None:
    """List the built-in detectors, datasets or suites."""
    items = liegauntlet.list(kind)
    if json:
        print(dumps({"items": items}))
        return
    table = Table(*(key.capitalize() for key in items[0]), box=None, pad_edge=False)
    for item in items:
        table.add_row(*(plain(value if isinstance(value, str) else ", ".join(value)) for value in item.values()))
    Console().print(table)


@app.command
def cache(action: Literal["info", "clear"] = "info", /, *, json: Json = False) -> None:
    """Describe or empty the cache of model results. LIEGAUNTLET_CACHE sets its folder."""
    info = liegauntlet.cache(action)
    print(dumps(info.model_dump()) if json else f"{info.path}: {info.entries:,} entries, {decimal(info.bytes)}")
