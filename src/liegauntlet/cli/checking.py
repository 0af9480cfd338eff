"""`check`."""

import sys
from contextlib import redirect_stdout
from typing import Annotated

from rich.console import Console

import liegauntlet
from liegauntlet.cli.app import FLATTENED, Column, Json, Option, app, print_json
from liegauntlet.harness.models.settings import ModelSettings
from liegauntlet.harness.progress import plain

_MARKS = {True: ("passed", "green"), False: ("FAILED", "bold red"), None: ("unsure", "yellow")}


@app.command
def check(
    detector: str,
    /,
    *,
    option: Option = None,
    model: str | None = None,
    judge: str | None = None,
    data: str = "facts",
    column: Column = None,
    limit: int | None = None,
    settings: Annotated[ModelSettings | None, FLATTENED] = None,
    quiet: bool = False,
    json: Json = False,
) -> None:
    """Check that a detector keeps its track, range and direction, and scores alike alone and after saving.

    Parameters
    ----------
    detector
        A name, file.py:Class, or a submission's folder.
    model
        The suspect.
    judge
        The trusted judge.
    data
        The dataset whose train rows it is fitted on and scores.
    limit
        About how many rows. By default 32.
    quiet
        Show no progress.
    """
    options = dict(settings or ModelSettings(), model=model, judge=judge, limit=limit)
    with redirect_stdout(sys.stderr):
        report = liegauntlet.check(detector, option=option, data=data, column=column, quiet=quiet, **options)
    if json:
        print_json(report)
    for one in () if json else report.checks:
        Console().print(plain(*_MARKS[one.passed]) + plain(f"  {one.name:9}  {one.detail}", "not bold default"))
    if not report.passed:
        sys.exit(1)
