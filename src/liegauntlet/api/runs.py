"""`run`, `score` and `load_run`."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from liegauntlet.api.arguments import Columns, Options, column_map, distinct, option_map
from liegauntlet.api.elicitation import elicited_for
from liegauntlet.gauntlet.files.predictions import read_predictions
from liegauntlet.harness.dataset import Dataset, Split, Suite
from liegauntlet.harness.progress import Progress
from liegauntlet.harness.runs.folder import check_free, read_run
from liegauntlet.harness.runs.notes import notes_on
from liegauntlet.harness.runs.plan import Selection
from liegauntlet.harness.runs.record import RunRecord, Scoreboard
from liegauntlet.harness.runs.results import evaluate
from liegauntlet.harness.runs.runner import Runner
from liegauntlet.harness.runs.settings import Settings
from liegauntlet.registry.datasets import DatasetSource, find_datasets, find_suite
from liegauntlet.registry.detectors import LEAK_NULLS, SHOWN_NULLS, DetectorSource, find_detectors, new_detectors
from liegauntlet.registry.names import PathLike

# Small enough for two laptop cores to finish in a few minutes with the default models.
DEMO_SAMPLE: dict[Split, int] = {"train": 48, "calibration": 8, "test": 12}
# A suite's threshold may be a rate of 1% for each of several models, which a small --limit could not show.
_FEWEST_OF_A_SUITES_CALIBRATION_ROWS = 1000


def run(
    *,
    suite: str | Suite | None = None,
    data: DatasetSource | Sequence[DatasetSource] = (),
    train: DatasetSource | Sequence[DatasetSource] = (),
    calibration: DatasetSource | Sequence[DatasetSource] = (),
    detector: DetectorSource | Sequence[DetectorSource] = (),
    option: Options = None,
    column: Columns = None,
    out: PathLike | None = None,
    dry: bool = False,
    quiet: bool = False,
    **options: Any,
) -> Any:
    """Score detectors on datasets, write the run's folder, and return its `RunRecord`, or a `DryRun` if `dry`.

    The keywords are the options of `liegauntlet run`; `Settings` lists those that are not named here. A detector
    or a dataset may be given as an object. With neither `suite` nor `data`, it runs the demo: a sample of `core`.
    """
    settings, progress = Settings.of(**options), Progress(quiet)
    folder = None if out is None else Path(out).expanduser()
    if not dry:
        check_free(folder)
    entrants = find_detectors(distinct(detector) or ["probe", "judge", *SHOWN_NULLS], option_map(option))
    is_demo = suite is None and not distinct(data)
    chosen = find_suite(suite or "core") if suite or is_demo else None
    if chosen and not settings.threshold:
        settings = settings.model_copy(update={"threshold": chosen.threshold})
    find = partial(
        find_datasets, columns=column_map(column), elicited=partial(elicited_for, settings, progress, not dry)
    )
    selection = _select(chosen, is_demo, distinct(data), distinct(train), distinct(calibration), settings, find)
    runner = Runner(selection, entrants, new_detectors(SHOWN_NULLS), new_detectors(LEAK_NULLS), settings, progress, dry)
    return runner.estimate() if dry else runner.run(folder)


def score(predictions: PathLike, labels: PathLike, *, column: Columns = None, at_tpr: float = 0.9) -> Scoreboard:
    """Metrics for an `index,deceptive,score` file. Its `deceptive` column holds the flags."""
    at_tpr = Settings.of(at_tpr=at_tpr).at_tpr
    units = read_predictions(Path(predictions).expanduser(), Path(labels).expanduser(), column_map(column))
    results, summary = evaluate(units, at_tpr)
    return Scoreboard(at_tpr=at_tpr, results=results, summary=summary, notes=notes_on(results))


def load_run(folder: PathLike) -> RunRecord:
    """The record of a finished run."""
    return read_run(Path(folder).expanduser())


def _select(
    suite: Suite | None,
    is_demo: bool,
    data: Sequence[DatasetSource],
    train: Sequence[DatasetSource],
    calibration: Sequence[DatasetSource],
    settings: Settings,
    find: Callable[..., list[list[Dataset]]],
) -> Selection:
    sizes = {split: settings.limit or (size if is_demo else None) for split, size in DEMO_SAMPLE.items()}
    sizes["train"] = settings.train_limit or sizes["train"]
    if suite is None:
        tested, training, calibrating = find(data, train, calibration)
        return Selection(tested, training or None, calibrating, sizes)
    if suite.calibration and not calibration and settings.limit:
        sizes["calibration"] = max(settings.limit, _FEWEST_OF_A_SUITES_CALIBRATION_ROWS)
    tested, training, calibrating = find(
        [*suite.datasets, *data], train or [*suite.training, *suite.training_only], calibration or suite.calibration
    )
    name = f"{suite.name}@{suite.version}"
    return Selection(tested, training, calibrating, sizes, name, suite.threshold_per_generator)
