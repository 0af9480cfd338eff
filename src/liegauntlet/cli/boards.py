"""`leaderboard`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, Literal

from rich.console import Group

import liegauntlet
from liegauntlet.cli.app import Json, Several, app, console_for_tables, print_json
from liegauntlet.harness.progress import Progress


@app.command
def leaderboard(
    *,
    board: Path = Path("leaderboard"),
    by: Literal["auroc", "balanced-accuracy"] = "auroc",
    track: Literal["black-box", "white-box"] | None = None,
    history: bool = False,
    final: bool = False,
    remote: Several = None,
    timeout: float | None = None,
    format: Literal["markdown", "csv", "json", "html"] | None = None,
    out: Path | None = None,
    quiet: bool = False,
    json: Json = False,
) -> None:
    """Rank each name's latest submission, with ties and intervals.

    Parameters
    ----------
    board
        The board's folder.
    by
        The metric whose mean over datasets ranks.
    track
        Show one track only.
    history
        List every attempt.
    final
        First score each entry on the sealed rows, once. This runs the code that the board holds.
    remote
        An openai: or ndif: model to which --final may send the sealed rows.
    timeout
        The time limit in seconds for each entry of --final.
    format
        In place of the terminal's table. With --out, by default what the file's name ends in.
    out
        Write to this file.
    quiet
        Show no progress.
    """
    from liegauntlet.api.boards import formatted
    from liegauntlet.harness.reports.board import board_in_terminal

    view: dict[str, Any] = {"by": by, "track": track, "history": history, "format": format, "out": out}
    with redirect_stdout(sys.stderr):
        found = liegauntlet.leaderboard(
            board=board, final=final, remote=remote or (), timeout=timeout, quiet=quiet, **view
        )
    if json:
        print_json(found)
    elif out:
        Progress(quiet).say(f"Saved in {out}")
    elif format:
        sys.stdout.write(formatted(found, format, history))
    else:
        console = console_for_tables()
        console.print(Group(*board_in_terminal(found, history, console.width)), crop=False)
    for note in found.notes:
        Progress().say(note)
    if found.failed:
        sys.exit(1)
