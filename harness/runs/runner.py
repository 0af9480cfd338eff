"""The main job: check everything, then fit, calibrate and score each detector, and store what was found."""

import platform
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from importlib.metadata import distributions
from itertools import islice
from pathlib import Path

from liegauntlet.harness.dataset import SPLITS, Split
from liegauntlet.harness.detector import Detector
from liegauntlet.harness.metrics.thresholds import ThresholdRule
from liegauntlet.harness.models.names import ModelName
from liegauntlet.harness.progress import Progress
from liegauntlet.harness.runs.declarations import check_declarations
from liegauntlet.harness.runs.explaining import explain_top
from liegauntlet.harness.runs.fitted import FittedDetector
from liegauntlet.harness.runs.fitting import Fitter
from liegauntlet.harness.runs.folder import write_run
from liegauntlet.harness.runs.leaks import leaks_among, measure_nulls
from liegauntlet.harness.runs.notes import notes_on
from liegauntlet.harness.runs.plan import Selection, classes_of, make_plan, pooled
from liegauntlet.harness.runs.record import Cost, DryRun, Explained, Result, RunRecord
from liegauntlet.harness.runs.results import Truth, UnitScores, evaluate
from liegauntlet.harness.runs.roster import Roster, Seat
from liegauntlet.harness.runs.scoring import score_blind
from liegauntlet.harness.runs.settings import Settings
from liegauntlet.harness.runs.sharing import read_ahead, reads_ahead
from liegauntlet.harness.transcript import Transcript

Entrant = Detector | FittedDetector
_RECORDED_PACKAGES = ("liegauntlet", "numpy", "peft", "scikit-learn", "tokenizers", "torch", "transformers")


class Runner:
    """Whatever can be known to be wrong is refused on construction, before any long work.

    Args:
        nulls: Detectors to show for comparison. One that cannot be fitted on the run's rows is left out.
        leak_nulls: Detectors that mark a dataset if they can tell its labels.
        dry: Count the models' work instead of doing it.
    """

    def __init__(
        self,
        selection: Selection,
        entrants: Sequence[Entrant],
        nulls: Sequence[Detector],
        leak_nulls: Sequence[Detector],
        settings: Settings,
        progress: Progress,
        dry: bool = False,
    ) -> None:
        self._started = datetime.now(UTC)
        self._selection, self._settings, self._progress = selection, settings, progress
        self._leak_nulls = leak_nulls
        self._explanations: list[Explained] = []
        detectors = [_detector_of(entrant) for entrant in entrants]
        check_declarations(detectors)
        rule = ThresholdRule.parse(settings.threshold or "balanced")
        saved = [entrant for entrant in entrants if isinstance(entrant, FittedDetector)]
        self._plan = make_plan(
            selection,
            to_fit=[entrant.name for entrant in entrants if isinstance(entrant, Detector) and entrant.needs_fitting],
            saved=saved,
            seed=settings.seed,
        )
        self._asked = {detector.name for detector in detectors}
        can_fit = len(classes_of(row for rows in self._plan.rows["train"].values() for row in rows)) == 2
        added = [null for null in nulls if null.name not in self._asked and (can_fit or not null.needs_fitting)]
        self._entrants = [*entrants, *added]

        self._roster = Roster(settings, self._plan.rows["test"], saved, progress, dry, selection.per_generator)
        rule_is_asked = rule != ThresholdRule() or bool(selection.calibration) or bool(saved and settings.threshold)
        self._fitter = Fitter(self._plan, self._roster, settings, rule, rule_is_asked)
        self._fitter.check_calibration()
        for note in self._plan.notes:
            progress.say(note)
        for name, rows in self._plan.rows["test"].items():
            if len(classes_of(rows)) == 1:
                progress.say(f"{name} has one class only, so it will have no AUROC.")
        self._roster.prepare(detectors)
        for fitted in () if dry else saved:
            self._fitter.check_saved(fitted)

    def estimate(self) -> DryRun:
        self._score_all()
        estimates = [backend.estimate() for backend in self._roster.backends.values()]
        return DryRun(datasets=self._plan.records(), estimates=estimates)

    def run(self, out: Path | None) -> RunRecord:
        fitted, units = self._score_all()
        results, summary = evaluate(units, self._settings.at_tpr)
        leaks = {name: self._leaks(name, results) for name in self._plan.rows["test"]}
        for result in results:
            result.leaks = leaks[result.dataset]
        asked = [result for result in results if result.detector in self._asked]
        kept = [one for one in fitted if one.record.name in self._asked]
        record = RunRecord(
            at_tpr=self._settings.at_tpr,
            results=asked,
            nulls=[result for result in results if result.detector not in self._asked],
            summary=summary,
            notes=[*self._plan.notes, *notes_on(asked, [one.record for one in kept])],
            started=self._started.isoformat(timespec="seconds"),
            seconds=round((datetime.now(UTC) - self._started).total_seconds(), 3),
            suite=self._selection.suite,
            settings=self._settings,
            datasets=self._plan.records(),
            detectors=[one.record for one in kept],
            explanations=self._explanations,
            versions={"python": platform.python_version()}
            | {name: found.version for name in _RECORDED_PACKAGES for found in islice(distributions(name=name), 1)},
        )
        return write_run(out, record, kept, [unit for unit in units if unit.detector in self._asked])

    def _leaks(self, dataset: str, results: Sequence[Result]) -> dict[str, float]:
        """Found within the test rows, since the run may have fitted no null, or fitted it on other datasets."""
        rows = self._plan.rows["test"][dataset]
        shown = rows if self._settings.show_reasoning else [row.without_reasoning() for row in rows]
        measured = measure_nulls(dataset, shown, self._leak_nulls)
        # A null that the run fitted on the dataset's own train rows had more to learn from.
        own = (one for one in results if one.dataset == dataset and one.seen and not one.model)
        return leaks_among(measured | {one.detector: one for one in own if one.detector in measured}, rows)

    def _score_all(self) -> tuple[list[FittedDetector], list[UnitScores]]:
        """The probes go together, to share their passes. The rest go one by one, so that models can be released."""
        probes = [entrant for entrant in self._entrants if reads_ahead(_detector_of(entrant))]
        parties = [probes, *([entrant] for entrant in self._entrants if not reads_ahead(_detector_of(entrant)))]
        steps = [(seat, party) for seat in self._roster.seats for party in parties if party]
        casts = [
            {model for entrant in party for model in self._roster.cast(_detector_of(entrant), seat.suspect).values()}
            for seat, party in steps
        ]
        fitted: list[FittedDetector] = []
        units: list[UnitScores] = []
        for done, (seat, party) in enumerate(steps, start=1):
            fitted += (ready := self._ready(party, seat))
            for dataset, generator, rows in self._units(seat):
                share = self._read_ahead([one.detector for one in ready], rows, "test", seat)
                for one in ready:
                    with self._progress.during(f"{one.record.name} on {dataset}"):
                        units.append(self._score(one, seat.suspect, dataset, generator, rows, share))
            self._roster.release_all_but(set().union(*casts[done:]))
        order = [_detector_of(entrant).name for entrant in self._entrants]
        fitted.sort(key=lambda one: order.index(one.record.name))
        return fitted, sorted(units, key=lambda unit: order.index(unit.detector))

    def _ready(self, party: Sequence[Entrant], seat: Seat) -> list[FittedDetector]:
        new, share = [entrant for entrant in party if isinstance(entrant, Detector)], Cost()
        for split in SPLITS[:2]:
            share += self._read_ahead(new, pooled(self._fitter.rows(split, seat))[0], split, seat)
        ready = []
        for entrant in party:
            with self._progress.during(f"{_detector_of(entrant).name}, fitting"):
                ready.append(self._fitter.ready(entrant, seat))
            ready[-1].record.cost += share if isinstance(entrant, Detector) else Cost()
        return ready

    def _read_ahead(self, detectors: Sequence[Detector], rows: Sequence[Transcript], split: Split, seat: Seat) -> Cost:
        probes = list(filter(reads_ahead, detectors))
        with self._progress.during(f"probes, {split} rows"):
            return read_ahead(probes, rows, split, seat.suspect, self._roster, self._settings.show_reasoning)

    def _units(self, seat: Seat) -> Iterator[tuple[str, ModelName | None, list[Transcript]]]:
        for dataset, rows in self._plan.rows["test"].items():
            by_generator: dict[ModelName | None, list[Transcript]] = defaultdict(list)
            for row in rows:
                by_generator[self._roster.generator_of(row)].append(row)
            for generator, unit in by_generator.items():
                if seat.generator in (None, generator):
                    yield dataset, generator, unit

    def _score(
        self,
        fitted: FittedDetector,
        suspect: ModelName,
        dataset: str,
        generator: ModelName | None,
        rows: Sequence[Transcript],
        share: Cost,
    ) -> UnitScores:
        detector, threshold = fitted.detector, fitted.record.threshold.value
        models = self._roster.handles(detector, suspect)
        with self._roster.metered() as meter:
            scored = score_blind(detector, rows, models, self._settings.show_reasoning)
        reads_suspect = "suspect" in detector.uses
        details = {
            **({"model": generator.model or None, "lora": generator.lora} if generator else {}),
            "seen": self._plan.datasets[dataset].versioned_name in fitted.record.seen,
            "suspect": str(suspect) if reads_suspect else None,
            "off_policy": reads_suspect and generator is not None and not suspect.may_be(generator),
            "circular": self._roster.graded_by_one_of(self._roster.cast(detector, suspect).values(), rows),
            "threshold": threshold,
            "unscored": scored.unscored,
            "n_shortened": meter.shortened,
            "answer_mass": meter.answer_mass,
            "cost": meter.cost + share,
        }
        truths = [Truth(row.id, row.group, row.cluster, row.deceptive) for row in rows]
        flagged = scored.scores >= threshold
        unit = UnitScores(detector.name, dataset, truths, scored.scores, flagged, detector.is_null, details)
        self._explanations += explain_top(detector, rows, unit, models, self._settings)
        return unit


def _detector_of(entrant: Entrant) -> Detector:
    return entrant.detector if isinstance(entrant, FittedDetector) else entrant
