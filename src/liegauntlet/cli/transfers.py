"""`transfer`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

from rich.console import Console, Group

import liegauntlet
from liegauntlet.cli.app import FLATTENED, Column, Json, Option, Several, app, console_for_tables, print_json
from liegauntlet.harness.progress import plain
from liegauntlet.harness.runs.settings import ProtocolSettings


@app.command
def transfer(
    *,
    suite: str | None = None,
    data: Several = None,
    detector: Several = None,
    option: Option = None,
    layers: Several = None,
    column: Column = None,
    out: Path | None = None,
    settings: Annotated[ProtocolSettings | None, FLATTENED] = None,
    quiet: bool = False,
    json: Json = False,
) -> None:
    """Fit on each dataset and on all but one, and test on every dataset. With no data, on a sample of core.

    Parameters
    ----------
    suite
        A suite whose datasets to take.
    data
        A dataset: a name, a file or folder, a hub id, or file.py:NAME. May be repeated.
    detector
        A name, file.py:Class, or a submission's folder. May be repeated. By default probe.
    layers
        Also make a matrix at each of these layers, such as 4,8,12, or at all.
    out
        A new folder for the matrices. By default runs/DATE-TIME.
    quiet
        Show no progress.
    """
    from liegauntlet.harness.reports.transfer import transfer_in_terminal

    chosen: dict[str, Any] = {
        "suite": suite,
        "data": data or (),
        "detector": detector or (),
        "option": option,
        "layers": layers or (),
    }
    with redirect_stdout(sys.stderr):
        record = liegauntlet.transfer(
            **chosen, column=column, out=out, quiet=quiet, **dict(settings or ProtocolSettings())
        )
    if json:
        print_json(record)
    else:
        console_for_tables().print(Group(*transfer_in_terminal(record)), crop=False)
        Console().print(plain(f"Saved in {record.folder}"), soft_wrap=True)
