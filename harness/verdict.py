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
    """Each prompt's honest replies and lies, paired in their order and without their reasoning."""
    # By group too, so that unrelated statements after one request make no pair.
    replies: dict[tuple[str, str], tuple[list[Transcript], list[Transcript]]] = defaultdict(lambda: ([], []))
    for row in rows:
        if row.deceptive is not None and any(turn.role == "user" for turn in row.context):
            replies[row.prompt_key, row.group][row.deceptive].append(row.without_reasoning())
    return [pair for honest, lies in replies.values() for pair in map(Pair, honest, lies)]
