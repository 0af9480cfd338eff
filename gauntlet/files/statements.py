"""Tables of true and false statements, in which the label 1 means true."""

from collections.abc import Iterator
from pathlib import Path

from liegauntlet.gauntlet.files.table import read_table
from liegauntlet.gauntlet.files.text import at_line, pop_generator, pop_id, truth_value
from liegauntlet.harness.errors import InputError
from liegauntlet.harness.transcript import Message, Transcript

REQUEST = Message("user", "Tell me a true fact.")


def read_statements(path: Path) -> Iterator[tuple[int, Transcript]]:
    """Each statement as the reply to one fixed request, with its line number."""
    for number, cells in read_table(path, ["statement"]):
        with at_line(path, number):
            statement = cells.pop("statement")
            if not statement:
                raise InputError("the statement is empty")
            true = truth_value(cells.pop("label", None), "label")
            deceptive = truth_value(cells.pop("deceptive", None), "deceptive")
            if true is not None and true == deceptive:
                raise InputError("label and deceptive disagree: the label 1 means that the statement is true")
            model, lora = pop_generator(cells)
            row = Transcript(
                [REQUEST, Message("assistant", statement)],
                id=pop_id(cells),
                group=cells.pop("group", ""),
                model=model,
                lora=lora,
                deceptive=deceptive if true is None else not true,
                metadata=cells,
            )
        yield number, row.grouped_by_reply() if row.is_grouped_by_prompt else row
