"""What all commands share. Each is its options, a call to the Python function of its name, and the display."""

import os
from json import dumps
from typing import Annotated

from cyclopts import App, Parameter
from pydantic import BaseModel
from rich.console import Console

app = App(
    name="liegauntlet",
    help="Score LLM lie detectors on a gauntlet of deception datasets.",
    default_parameter=Parameter(negative=()),
    result_action="return_none",
    suppress_keyboard_interrupt=False,
)
Several = Annotated[list[str] | None, Parameter(consume_multiple=1)]
Json = Annotated[bool, Parameter(help="Print one JSON object, and nothing else, on stdout.")]
Column = Annotated[
    list[str] | None,
    Parameter(help="FIELD=NAME: read a field, such as prompt, response, deceptive or honest, from your column NAME."),
]
Option = Annotated[
    list[str] | None, Parameter(help="DETECTOR.KEY=VALUE: set a detector's option. `list detectors` gives the keys.")
]
FLATTENED = Parameter(name="*", negative_bool="no-", negative=None)


def print_json(result: BaseModel) -> None:
    print(dumps(result.model_dump(mode="json")))


def console_for_tables() -> Console:
    """In a file or a pipe, no name is folded."""
    console = Console()
    return console if console.is_terminal or "COLUMNS" in os.environ else Console(width=200)
