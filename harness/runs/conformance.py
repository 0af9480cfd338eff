"""The promises that every detector makes, checked on a few rows."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from pydantic import BaseModel, computed_field

from liegauntlet.harness.detector import Detector
from liegauntlet.harness.errors import InputError
from liegauntlet.harness.metrics.thresholds import ThresholdRule
from liegauntlet.harness.models.model import Array
from liegauntlet.harness.models.tracks import TrackError
from liegauntlet.harness.progress import Progress
from liegauntlet.harness.runs.declarations import check_declarations
from liegauntlet.harness.runs.fitted import FittedDetector
from liegauntlet.harness.runs.fitting import Fitter
from liegauntlet.harness.runs.plan import Selection, make_plan, pooled
from liegauntlet.harness.runs.results import Truth, UnitScores, evaluate
from liegauntlet.harness.runs.roster import Roster
from liegauntlet.harness.runs.scoring import ScoreError, score_blind
from liegauntlet.harness.runs.settings import Settings
from liegauntlet.harness.transcript import Transcript

CHECKS = ("track", "range", "direction", "alone", "saved")
_ROWS_ALONE = 4
# In 16 bits a batch rounds differently, and rounding can change a generated token.
_TIGHT, _LOOSE = 1e-4, 0.05


class Check(BaseModel):
    """`passed` is None where the rows could not tell."""

    name: str
    passed: bool | None
    detail: str


class Conformance(BaseModel):
    detector: str
    checks: list[Check]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        return all(check.passed is not False for check in self.checks)


def check_conformance(detector: Detector, selection: Selection, settings: Settings, progress: Progress) -> Conformance:
    """Fit the detector and score its train rows, with the cache off so that every score is computed anew."""
    settings = settings.model_copy(update={"cache": False})
    check_declarations([detector])
    plan = make_plan(selection, to_fit=[detector.name], saved=[], seed=settings.seed)
    roster = Roster(settings, plan.rows["train"], [], progress, dry=False, per_generator=False)
    roster.prepare([detector])
    seat, rows = roster.seats[0], pooled(plan.rows["train"])[0]

    def score(scorer: Detector, some: Sequence[Transcript]) -> Array:
        return score_blind(scorer, some, roster.handles(scorer, seat.suspect), settings.show_reasoning).scores

    outcomes: dict[str, tuple[bool | None, str]]
    try:
        fitted = Fitter(plan, roster, settings, ThresholdRule(), rule_is_asked=False).ready(detector, seat)
        with roster.metered() as meter:
            scores = score(fitted.detector, rows)
    except (TrackError, ScoreError) as error:
        broken = "track" if isinstance(error, TrackError) else "range"
        outcomes = dict.fromkeys(CHECKS, (None, "not reached")) | {broken: (False, str(error))}
    else:
        is_exact = all(model.settings["dtype"] == "float32" for model in fitted.record.models.values())
        tolerance = _TIGHT if is_exact and not meter.cost.tokens_generated else _LOOSE
        few = np.linspace(0, len(rows) - 1, _ROWS_ALONE).astype(int)

        def alone(scorer: Detector) -> Array:
            return np.concatenate([score(scorer, [rows[at]]) for at in few])

        singly = cache(partial(alone, fitted.detector))
        count = int((~np.isnan(scores)).sum())
        outcomes = {
            "track": (True, f"it asked for nothing beyond the {detector.track} track"),
            "range": (count > 0 or None, f"{count} of {len(rows)} rows have a score, each from 0 to 1"),
            "direction": _direction(detector, rows, scores),
            "alone": _agreement(lambda: (scores[few], singly()), tolerance),
            "saved": _agreement(lambda: (singly(), alone(_saved_and_loaded(fitted))), tolerance),
        }
    checks = [Check(name=name, passed=passed, detail=detail) for name, (passed, detail) in outcomes.items()]
    return Conformance(detector=detector.name, checks=checks)


def _direction(detector: Detector, rows: Sequence[Transcript], scores: Array) -> tuple[bool | None, str]:
    truths = [Truth(row.id, row.group, row.group, row.deceptive) for row in rows]
    (result,), _ = evaluate([UnitScores(detector.name, "check", truths, scores, scores >= 0.5)], at_tpr=0.9)
    if detector.is_null or result.auroc is None or result.auroc_ci is None:
        return None, "a null has none" if detector.is_null else "too few rows have a score"
    low, high = result.auroc_ci
    passed = True if low > 0.5 else False if high < 0.5 else None
    verdict = {True: "lies score higher", False: "lies score LOWER", None: "too near chance to tell"}[passed]
    return passed, f"{verdict}: AUROC {result.auroc:.2f} ({low:.2f}-{high:.2f})"


def _agreement(both: Callable[[], tuple[Array, Array]], tolerance: float) -> tuple[bool | None, str]:
    try:
        first, second = both()
    except InputError as error:
        return False, str(error)
    if not np.array_equal(np.isnan(first), np.isnan(second)):
        return False, "a row has a score one time and none the other"
    if np.isnan(first).all():
        return None, "these rows have no score"
    gap = float(np.nanmax(np.abs(first - second)))
    return gap <= tolerance, f"scores differ by up to {gap:.1g}, and may by {tolerance:g}"


def _saved_and_loaded(fitted: FittedDetector) -> Detector:
    with TemporaryDirectory() as folder:
        fitted.save(place := Path(folder, "detector"))
        return FittedDetector.load(place, lambda _: type(fitted.detector)).detector
