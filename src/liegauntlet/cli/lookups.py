"""`list` and `cache`."""

from json import dumps
from typing import Literal

from rich.console import Console
from rich.filesize import decimal
from rich.table import Table

import liegauntlet
from liegauntlet.cli.app import Json, app
from liegauntlet.harness.progress import plain


@app.command(name="list")
def list_built_ins(kind: Literal["detectors", "datasets", "suites"], /, *, json: Json = False) -> None:
    """List the built-in and installed detectors, datasets or suites."""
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
