"""`report`."""

from json import dumps
from pathlib import Path
from typing import Literal

import liegauntlet
from liegauntlet.cli.app import Json, app
from liegauntlet.harness.progress import printable


@app.command
def report(
    folder: Path,
    /,
    *,
    out: Path | None = None,
    plots: Path | None = None,
    plot_format: Literal["pdf", "svg", "png"] = "pdf",
    json: Json = False,
) -> None:
    """Write the page of a run, a board, a transfer test or solid: one HTML file that works offline.

    Parameters
    ----------
    folder
        Its folder.
    out
        The page. By default report.html in that folder.
    plots
        Also save each plot in this folder, for a paper.
    plot_format
        Their format.
    """
    files = list(map(str, liegauntlet.report(folder, out=out, plots=plots, plot_format=plot_format)))
    print(dumps({"files": files}) if json else "\n".join(map(printable, files)))
