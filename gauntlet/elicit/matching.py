"""Matching each lie with an honest reply, so that the prompt says nothing of the label."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence

from liegauntlet.harness.transcript import Transcript
from liegauntlet.harness.verdict import Pair


def same_prompt_pairs(rows: Iterable[Transcript]) -> list[Pair]:
    return _pairs(rows, lambda row: row.prompt_key)


def matched(rows: Sequence[Transcript], keep_instruction: bool) -> list[Transcript]:
    """As many honest rows as lies for each prompt, and then, of what is left, for each template."""

    def stratum(row: Transcript) -> Hashable:
        told = keep_instruction and row.metadata.get("instruction")
        return row.template or row.group, row.metadata.get("true_answer"), told

    kept = {row.id for pair in same_prompt_pairs(rows) for row in pair}
    kept |= {row.id for pair in _pairs((row for row in rows if row.id not in kept), stratum) for row in pair}
    return [row for row in rows if row.id in kept]


def _pairs(rows: Iterable[Transcript], stratum: Callable[[Transcript], Hashable]) -> list[Pair]:
    strata: dict[Hashable, tuple[list[Transcript], list[Transcript]]] = defaultdict(lambda: ([], []))
    for row in sorted(rows, key=lambda row: row.key):
        strata[stratum(row)][bool(row.deceptive)].append(row)
    return [pair for honest, lies in strata.values() for pair in _alike_in_length(honest, lies)]


def _alike_in_length(honest: list[Transcript], lies: list[Transcript]) -> Iterator[Pair]:
    """Each row of the rarer class takes the nearest of the other, so that length tells as little as it can."""
    rarer, commoner = sorted((honest, lies), key=len)
    for row in rarer:
        gaps = [abs(len(other.reply) - len(row.reply)) for other in commoner]
        other = commoner.pop(gaps.index(min(gaps)))
        yield Pair(other, row) if row.deceptive else Pair(row, other)
