"""The command line."""

import atexit
import gc
import sys
from collections.abc import Sequence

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


def main(arguments: Sequence[str] | None = None) -> None:
    if arguments is None:
        # On its way out Python would search all of torch's and transformers' objects for garbage.
        atexit.register(gc.freeze)
    try:
        app(arguments)
    except (InputError, OSError) as error:
        Progress().say(f"Error: {error}")
        sys.exit(1)
    except KeyboardInterrupt:
        Progress().say("Interrupted. Finished work is kept, so the same command picks up from here.")
        sys.exit(130)
