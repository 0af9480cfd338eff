"""The command line."""

import atexit
import gc
import sys
from collections.abc import Sequence
from contextlib import nullcontext

from liegauntlet.cli.interrupts import prompt_interrupts

_RESUMING = "Finished work is kept, so the same command picks up from here."


def main(arguments: Sequence[str] | None = None) -> None:
    owns_process = arguments is None
    if owns_process:
        # On its way out Python would search all of torch's and transformers' objects for garbage.
        atexit.register(gc.freeze)
        # It would do so several times while they are imported too, which takes a fifth of a short run.
        gc.set_threshold(*gc.get_threshold()[:2], 200)
    try:
        with prompt_interrupts() if owns_process else nullcontext():
            _run_command(arguments)
    except KeyboardInterrupt as error:
        print("Interrupted.", *getattr(error, "__notes__", [_RESUMING]), file=sys.stderr)
        sys.exit(130)


def _run_command(arguments: Sequence[str] | None) -> None:
    """The imports are here so that Ctrl-C is handled while they load."""
    from liegauntlet.cli import (  # noqa: F401 - each adds its commands
        boards,
        checking,
        datasets,
        elicitation,
        lookups,
        peers,
        reports,
        runs,
        submissions,
        training,
        transfers,
    )
    from liegauntlet.cli.app import app
    from liegauntlet.harness.errors import InputError
    from liegauntlet.harness.progress import Progress

    try:
        app(arguments)
    except (InputError, OSError) as error:
        Progress().say("\n".join([f"Error: {error}", *getattr(error, "__notes__", ())]))
        sys.exit(1)
