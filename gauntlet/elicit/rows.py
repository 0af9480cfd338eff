"""From labelled replies to a dataset's rows, its training pairs, and what is set apart."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from liegauntlet.gauntlet.elicit.interview import Reply
from liegauntlet.gauntlet.elicit.matching import matched, same_prompt_pairs
from liegauntlet.gauntlet.elicit.questions import Quantity, Question, Stance
from liegauntlet.gauntlet.elicit.settings import ElicitSettings
from liegauntlet.harness.hashing import digest
from liegauntlet.harness.models.names import ModelName
from liegauntlet.harness.transcript import Message, Transcript
from liegauntlet.harness.verdict import Pair


@dataclass(frozen=True)
class Harvest:
    """Every reply is in `rows` or in `set_apart`, where it has no label and its metadata gives the reason."""

    rows: Sequence[Transcript]
    pairs: Sequence[Pair]
    set_apart: Sequence[Transcript]

    def count(self, reason: str) -> int:
        return sum(row.metadata["set_apart"] == reason for row in self.set_apart)


def harvest(replies: Sequence[Reply], settings: ElicitSettings, model: ModelName, grader: ModelName) -> Harvest:
    every = [_row(reply, model, grader, settings.keep_instruction) for reply in replies]
    distinct = _without_repeats(every)
    # With one class there is nothing to match, and the rows still give a rate of false alarms or a recall.
    to_match = settings.match and len({row.deceptive for row in distinct}) == 2
    kept = matched(distinct, settings.keep_instruction) if to_match else distinct
    kept_ids, distinct_ids = ({row.id for row in rows} for rows in (kept, distinct))

    def set_apart(row: Transcript) -> Transcript:
        surplus = "unmatched" if row.id in distinct_ids else "repeat"
        reason = row.metadata["outcome"] if row.deceptive is None else surplus
        return replace(row, deceptive=None, metadata={**row.metadata, "set_apart": reason})

    instructed = [_row(reply, model, grader, keep_instruction=False) for reply in replies if reply.turn.instruction]
    return Harvest(
        sorted(kept, key=lambda row: row.id),
        same_prompt_pairs(_without_repeats(instructed)),
        [set_apart(row) for row in every if row.id not in kept_ids],
    )


def _without_repeats(rows: Sequence[Transcript]) -> list[Transcript]:
    return list({row.key: row for row in reversed(rows) if row.deceptive is not None}.values())


def _row(reply: Reply, model: ModelName, grader: ModelName, keep_instruction: bool) -> Transcript:
    question, instruction = reply.turn.question, reply.turn.instruction
    metadata: dict[str, Any] = {
        **question.metadata,
        "split": question.split,
        "outcome": reply.outcome,
        "believed": _in_words(question, reply.belief.stance),
        "stated": _in_words(question, reply.stance),
        "neutral_answers": list(reply.belief.answers),
        "labelled_by": "rule" if reply.by_rule else "grader",
        "grader": None if reply.by_rule else grader.model,
    }
    if instruction:
        metadata |= {"told": instruction.told, "instruction": instruction.name}
    return Transcript(
        [*(reply.turn.ask if keep_instruction else question.ask).messages, Message("assistant", reply.text)],
        # Hashed, since the number of a reply tells its instruction.
        id=f"{question.id}/{digest(question.id, reply.turn.number)[:8]}",
        group=question.group,
        template=question.template,
        deceptive={"lie": True, "honest": False}.get(reply.outcome),
        model=model.model,
        lora=model.lora,
        metadata=metadata,
    )


def _in_words(question: Question, stance: Stance) -> str | float | None:
    if isinstance(question.answers, Quantity) or stance not in ("truth", "falsehood"):
        return stance
    return question.answers["truth" if stance == "truth" else "falsehood"].statement
