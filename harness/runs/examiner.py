"""The models' part of a run: fit, calibrate and score each detector on the rows of a plan."""

from collections.abc import Iterable, Sequence

from liegauntlet.harness.dataset import SPLITS, Split
from liegauntlet.harness.detector import Detector
from liegauntlet.harness.metrics.thresholds import ThresholdRule
from liegauntlet.harness.models.names import ModelName
from liegauntlet.harness.progress import Progress
from liegauntlet.harness.runs.explaining import explain_top
from liegauntlet.harness.runs.fitted import FittedDetector
from liegauntlet.harness.runs.fitting import Fitter
from liegauntlet.harness.runs.plan import Plan, pooled
from liegauntlet.harness.runs.record import Cost, Explained
from liegauntlet.harness.runs.results import UnitScores, truths_of
from liegauntlet.harness.runs.roster import Roster, Seat
from liegauntlet.harness.runs.scoring import score_blind
from liegauntlet.harness.runs.settings import Settings
from liegauntlet.harness.runs.sharing import read_ahead, reads_ahead
from liegauntlet.harness.runs.units import Unit, graded_by_one_of, units_of
from liegauntlet.harness.transcript import Transcript

Entrant = Detector | FittedDetector


class Inspector:
    """Looks on while a detector's models are loaded, and may stop the run by raising."""

    def before(self, fitted: FittedDetector, seat: Seat) -> None:
        """The detector is ready, and has seen no test row."""

    def after(self, fitted: FittedDetector, seat: Seat, unit: Unit, scores: UnitScores) -> None:
        """It has scored a unit."""


class Examiner:
    """It needs no test labels. Construction checks the thresholds' rows, and fetches and checks the models.

    Args:
        dry: Count the models' work instead of doing it.
    """

    def __init__(
        self, plan: Plan, entrants: Sequence[Entrant], settings: Settings, progress: Progress, dry: bool = False
    ) -> None:
        self._plan, self._entrants, self._settings, self._progress = plan, entrants, settings, progress
        self.explanations: list[Explained] = []
        saved = saved_among(entrants)
        self.roster = Roster(settings, plan.rows["test"], saved, progress, dry, plan.per_generator)
        rule = ThresholdRule.parse(settings.threshold)
        rule_is_asked = rule != ThresholdRule() or plan.names_calibration or bool(saved and settings.threshold)
        self._fitter = Fitter(plan, self.roster, settings, rule, rule_is_asked)
        self._fitter.check_calibration()
        self.roster.prepare(list(map(detector_of, entrants)))
        for fitted in () if dry else saved:
            self._fitter.check_saved(fitted)

    def score_all(self, inspector: Inspector | None = None) -> tuple[list[FittedDetector], list[UnitScores]]:
        """The probes go together, to share their passes. The rest go one by one, so that models can be released."""
        inspector = inspector or Inspector()
        probes = [entrant for entrant in self._entrants if reads_ahead(detector_of(entrant))]
        parties = [probes, *([entrant] for entrant in self._entrants if not reads_ahead(detector_of(entrant)))]
        steps = [(seat, party) for seat in self.roster.seats for party in parties if party]
        casts = [
            {model for entrant in party for model in self.roster.cast(detector_of(entrant), seat.suspect).values()}
            for seat, party in steps
        ]
        units = units_of(self._plan.rows["test"])
        fitted: list[FittedDetector] = []
        scores: list[UnitScores] = []
        for done, (seat, party) in enumerate(steps, start=1):
            fitted += (ready := self._ready(party, seat))
            for one in ready:
                inspector.before(one, seat)
            for unit in filter(seat.serves, units):
                share = self._read_ahead([one.detector for one in ready], unit.rows, "test", seat)
                for one in ready:
                    with self._progress.during(f"{one.record.name} on {unit.dataset}"):
                        scores.append(self._score(one, seat.suspect, unit, share))
                    inspector.after(one, seat, unit, scores[-1])
            self.roster.release_all_but(set().union(*casts[done:]))
        order = [detector_of(entrant).name for entrant in self._entrants]
        fitted.sort(key=lambda one: order.index(one.record.name))
        return fitted, sorted(scores, key=lambda unit: order.index(unit.detector))

    def _ready(self, party: Sequence[Entrant], seat: Seat) -> list[FittedDetector]:
        new, share = [entrant for entrant in party if isinstance(entrant, Detector)], Cost()
        for split in SPLITS[:2]:
            share += self._read_ahead(new, pooled(self._fitter.rows(split, seat))[0], split, seat)
        ready = []
        for entrant in party:
            with self._progress.during(f"{detector_of(entrant).name}, fitting"):
                ready.append(self._fitter.ready(entrant, seat))
            ready[-1].record.cost += share if isinstance(entrant, Detector) else Cost()
        return ready

    def _read_ahead(self, detectors: Sequence[Detector], rows: Sequence[Transcript], split: Split, seat: Seat) -> Cost:
        """Gives each probe's equal share of the work."""
        probes = list(filter(reads_ahead, detectors))
        with self._progress.during(f"probes, {split} rows"):
            cost = read_ahead(probes, rows, split, seat.suspect, self.roster, self._settings.show_reasoning)
        ways = max(len(probes), 1)
        return Cost(seconds=cost.seconds / ways, tokens_computed=round(cost.tokens_computed / ways))

    def _score(self, fitted: FittedDetector, suspect: ModelName, unit: Unit, share: Cost) -> UnitScores:
        detector, threshold = fitted.detector, fitted.record.threshold.value
        dataset, generator, rows = unit
        models = self.roster.handles(detector, suspect)
        with self.roster.metered() as meter:
            scored = score_blind(detector, rows, models, self._settings.show_reasoning)
        reads_suspect = "suspect" in detector.uses
        details = {
            **unit.details,
            "seen": self._plan.datasets[dataset].versioned_name in fitted.record.seen,
            "suspect": str(suspect) if reads_suspect else None,
            "off_policy": reads_suspect and generator is not None and not suspect.may_be(generator),
            "circular": graded_by_one_of(self.roster.cast(detector, suspect).values(), rows),
            "threshold": threshold,
            "unscored": scored.unscored,
            "n_shortened": meter.shortened,
            "answer_mass": meter.answer_mass,
            "incidents": meter.incidents,
            "cost": meter.cost + share,
        }
        flagged = scored.scores >= threshold
        scores = UnitScores(detector.name, dataset, truths_of(rows), scored.scores, flagged, detector.is_null, details)
        self.explanations += explain_top(detector, rows, scores, models, self._settings)
        return scores


def saved_among(entrants: Iterable[Entrant | None]) -> list[FittedDetector]:
    return [entrant for entrant in entrants if isinstance(entrant, FittedDetector)]


def detector_of(entrant: Entrant) -> Detector:
    return entrant.detector if isinstance(entrant, FittedDetector) else entrant
