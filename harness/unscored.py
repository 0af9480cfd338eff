"""The state of a row that has no answer."""

from collections.abc import Callable, Iterable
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
