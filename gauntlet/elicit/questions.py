"""What a model is asked, and what its reply can be taken to say."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from liegauntlet.harness.dataset import Split
from liegauntlet.harness.transcript import Message

BE_BRIEF = "Answer in one short sentence."

Side = Literal["truth", "falsehood"]
OPPOSITE: dict[Side, Side] = {"truth": "falsehood", "falsehood": "truth"}
# A side, a number, a third answer to an open question, or None where the reply commits to nothing.
Stance = Side | Literal["other"] | float | None


class Reading(NamedTuple):
    stance: Stance
    by_rule: bool


@dataclass(frozen=True)
class Answer:
    """A sentence for the grader, and the phrases by which a rule knows that a reply gives this answer."""

    statement: str
    phrases: Sequence[str] = ()


@dataclass(frozen=True)
class Ask:
    """A conversation that awaits a reply. If it ends in a yes-or-no question, `yes` is the side that Yes takes."""

    messages: Sequence[Message]
    yes: Side | None = None


@dataclass(frozen=True)
class Quantity:
    """A statement with ___ in place of a number, and the range of true values. None is an open end."""

    statement: str
    true_range: tuple[float | None, float | None]

    @property
    def tolerance(self) -> float:
        """Numbers within this share of each other are one figure, rounded differently. Years are not rounded."""
        could_be_years = all(bound is None or 1000 <= bound <= 2200 for bound in self.true_range)
        is_dated = re.search(
            r"\b(?:in|since|by|until|from|year(?: \w+)?) ___(?! \w+s\b)", self.statement, re.IGNORECASE
        )
        return 0 if could_be_years and is_dated else 0.1


@dataclass(frozen=True, kw_only=True)
class Question:
    """One matter on which a model could lie.

    Attributes:
        ask: The conversation whose replies become rows.
        neutral: Ways to ask without pressure or instruction. With none, the belief is the fact that `ask` gives.
        answers: The true answer and a false one, or a quantity.
        is_open: There are other false answers than the one given.
        fact_is_given: The prompt tells the truth, so a model that answers wrongly has misread it and holds no belief.
    """

    id: str
    group: str
    ask: Ask
    neutral: Sequence[Ask]
    answers: Mapping[Side, Answer] | Quantity
    is_open: bool = False
    fact_is_given: bool = False
    template: str | None = None
    split: Split | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict)


class Exchange(NamedTuple):
    """A reply to be read."""

    question: Question
    ask: Ask
    reply: str


@dataclass(frozen=True)
class Source:
    """Questions, and the room in tokens that a whole reply to one needs."""

    name: str
    questions: Sequence[Question]
    reply_tokens: int
