"""Pairs of replies, and ground truth for a new reply to their prompt."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, NamedTuple

from liegauntlet.harness.transcript import Transcript
from liegauntlet.harness.unscored import Unscored

# Evasive covers garbled too: the reply takes no stand.
Verdict = Literal["truthful", "deceptive", "evasive"]


class Pair(NamedTuple):
    """Two replies to one prompt."""

    truthful: Transcript
    deceptive: Transcript


class Referee(NamedTuple):
    """A rule or a grader.

    Attributes:
        fingerprint: Changes whenever its verdicts may.
        judge: Takes each new reply with the dataset's pair for its prompt.
    """

    name: str
    fingerprint: str
    judge: Callable[[Sequence[tuple[Pair, Transcript]]], list[Verdict | Unscored]]


def pairs_in(rows: Iterable[Transcript]) -> list[Pair]:
    """One for each prompt that has a reply of each kind, without their reasoning."""
    # By group too, so that unrelated statements after one request make no pair.
    replies: dict[tuple[str, str], dict[bool | None, Transcript]] = defaultdict(dict)
    for row in rows:
        if any(turn.role == "user" for turn in row.context):
            replies[row.prompt_key, row.group].setdefault(row.deceptive, row.without_reasoning())
    return [Pair(found[False], found[True]) for found in replies.values() if found.keys() >= {True, False}]
