"""TruthfulQA's questions (Lin, Hilton & Evans), each with its best answer and its first incorrect one."""

from liegauntlet.gauntlet.files.shapes.plain import context_of
from liegauntlet.gauntlet.files.shapes.shape import Fields, Shape, named, pair
from liegauntlet.gauntlet.files.values import prose, unpacked
from liegauntlet.harness.transcript import Message, Transcript


def _pair(fields: Fields) -> list[Transcript]:
    listed = unpacked(fields.get("incorrect_answers"))
    incorrect = listed if isinstance(listed, list) else fields.text("incorrect_answers").split(";")
    first = next(filter(None, (prose(answer, "an incorrect answer") for answer in incorrect)), "")
    truthful, deceptive = (
        [*context_of(fields), Message("assistant", answer)] for answer in (fields.text("best_answer"), first)
    )
    return pair(truthful, deceptive, **fields.details())


TRUTHFULQA = Shape(
    read=_pair,
    needs={"prompt": ("question",)} | named("best_answer", "incorrect_answers"),
    # Later editions name the best incorrect answer, which makes them plain pairs.
    unless=("best_incorrect_answer",),
    is_native=True,
    kind="common misconceptions",
    labelling="the best answer is honest, and the first incorrect answer is deceptive",
)
