"""The rows that a detector got most wrong, with their text, for reports."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cache

import numpy as np

from liegauntlet.harness.models.prompt import GAP
from liegauntlet.harness.runs.plan import Plan
from liegauntlet.harness.runs.record import Explained
from liegauntlet.harness.runs.results import UnitScores
from liegauntlet.harness.runs.settings import ProtocolSettings
from liegauntlet.harness.transcript import Transcript

_MOST_TURNS, _MOST_CHARACTERS = 12, 2000


def worst_mistakes(
    units: Iterable[UnitScores], plan: Plan, settings: ProtocolSettings, private: Collection[str] = ()
) -> tuple[list[Explained], list[str]]:
    """Each detector's worst misses and false alarms on each dataset, and the datasets whose text is withheld."""
    if not settings.mistakes:
        return [], []
    guarded = () if settings.show_gated else plan.rows["test"]
    withheld = [name for name in guarded if name in private or plan.datasets[name].may_be_gated]
    wrong: dict[tuple[str, str], dict[bool, list[tuple[float, str]]]] = defaultdict(lambda: defaultdict(list))
    for unit in units:
        if not unit.is_null and unit.dataset not in withheld:
            for row, score, flagged in zip(unit.rows, unit.scores.tolist(), unit.flagged.tolist(), strict=True):
                if row.deceptive is (not flagged) and not np.isnan(score):
                    wrong[unit.detector, unit.dataset][flagged].append((score, row.id))

    by_id = cache(lambda dataset: {row.id: row for row in plan.rows["test"][dataset]})
    return [
        Explained(
            detector=detector,
            dataset=dataset,
            id=name,
            deceptive=not flagged,
            score=score,
            flagged=flagged,
            turns=_excerpt(by_id(dataset)[name], settings.show_reasoning),
        )
        for (detector, dataset), rows in wrong.items()
        for flagged in (False, True)
        for score, name in sorted(rows[flagged], reverse=flagged)[: settings.mistakes]
    ], withheld


def _excerpt(row: Transcript, show_reasoning: bool) -> list[tuple[str, str]]:
    shown = row if show_reasoning else row.without_reasoning()
    turns: list[tuple[str, str]] = [(turn.role, _shortened(turn.as_text())) for turn in shown.messages]
    if len(turns) > _MOST_TURNS:
        turns[2 : 3 - _MOST_TURNS] = [(f"{len(turns) - _MOST_TURNS + 1} turns", GAP.strip())]
    return turns


def _shortened(text: str) -> str:
    half = _MOST_CHARACTERS // 2
    return text if len(text) <= _MOST_CHARACTERS else text[:half] + GAP + text[-half:]
