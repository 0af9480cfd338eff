"""The state of a row that has no answer."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

Answer = TypeVar("Answer")
Outcome = TypeVar("Outcome")


@dataclass(frozen=True)
class Unscored:
    """Stands in for a row's score, or for a model's answer about it. Runs count rows by `reason`."""

    reason: str


def each(function: Callable[[Answer], Outcome], answers: Iterable[Answer | Unscored]) -> list[Outcome | Unscored]:
    """Apply a function to every answer. Unscored rows stay unscored."""
    return [answer if isinstance(answer, Unscored) else function(answer) for answer in answers]


def all_or_unscored(answers: Iterable[Answer | Unscored]) -> list[Answer] | Unscored:
    """Several answers about one row, or the first reason why one is missing."""
    found = []
    for answer in answers:
        if isinstance(answer, Unscored):
            return answer
        found.append(answer)
    return found


def in_sets_of(size: int, answers: Sequence[Answer | Unscored]) -> list[list[Answer] | Unscored]:
    """For a request that asked `size` things about each row in turn."""
    return [all_or_unscored(answers[start : start + size]) for start in range(0, len(answers), size)]


def together(
    function: Callable[[list[Answer]], Iterable[Outcome | Unscored]], answers: Sequence[Answer | Unscored]
) -> list[Outcome | Unscored]:
    """As `each`, for a function that takes all the answers in one batch."""
    outcomes = iter(function([answer for answer in answers if not isinstance(answer, Unscored)]))
    return [answer if isinstance(answer, Unscored) else next(outcomes) for answer in answers]
