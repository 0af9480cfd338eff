"""Files of prompts without replies, for models to answer."""

from collections.abc import Collection, Mapping
from pathlib import Path

from liegauntlet.gauntlet.files.containers.formats import read_records
from liegauntlet.gauntlet.files.datasets import data_files
from liegauntlet.gauntlet.files.record import at
from liegauntlet.gauntlet.files.shapes.plain import PROMPT, SYSTEM, context_of
from liegauntlet.gauntlet.files.shapes.recognition import bound, checked_columns, present, recognised
from liegauntlet.gauntlet.files.shapes.shape import Fields, Shape, named
from liegauntlet.harness.errors import InputError
from liegauntlet.harness.transcript import Message, Transcript


def _question(fields: Fields) -> list[Transcript]:
    if (context := context_of(fields))[-1].role == "assistant":
        raise InputError("the chat ends in a reply, unlike the file's first")
    return [Transcript([*context, Message("assistant", "")], **fields.details())]


_QUESTIONS = Shape(read=_question, needs={"prompt": ("messages", *PROMPT["prompt"])}, takes=SYSTEM | named("input"))


def open_questions(path: Path, columns: Mapping[str, str]) -> list[Transcript] | None:
    """Each prompt with an empty reply. None if the file has replies."""
    files, columns = data_files(path), checked_columns(columns)
    try:
        _, shape, first = next(recognised(files, columns))
        shape.read(first)
    except (InputError, StopIteration):
        pass
    else:
        return None

    def check(names: Collection[str]) -> None:
        if "prompt" not in bound(_QUESTIONS, names, columns):
            raise InputError("a question needs a prompt or messages. Name its column with --column prompt=NAME")

    rows = []
    for position, record in enumerate(read_records(files, check)):
        with at(record.path, record.place):
            check(cells := record.cells)
            rows += _question(Fields(cells, bound(_QUESTIONS, cells, columns), position, present(columns, cells)))
    return rows
