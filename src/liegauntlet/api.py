"""The Python function of each command."""

import builtins
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from liegauntlet import registry
from liegauntlet.gauntlet.files.predictions import read_predictions
from liegauntlet.harness.dataset import Split, Suite
from liegauntlet.harness.detector import Detector
from liegauntlet.harness.errors import unknown_name
from liegauntlet.harness.models.cache import Cache, CacheInfo, cache_info, clear_cache
from liegauntlet.harness.progress import Progress
from liegauntlet.harness.runs.folder import check_free, read_run
from liegauntlet.harness.runs.notes import notes_on
from liegauntlet.harness.runs.plan import Selection
from liegauntlet.harness.runs.record import RunRecord, Scoreboard
from liegauntlet.harness.runs.results import evaluate
from liegauntlet.harness.runs.runner import Runner
from liegauntlet.harness.runs.settings import Settings
from liegauntlet.registry import DatasetSource, DetectorSource, PathLike

# Small enough for two laptop cores to finish in a few minutes with the default models.
DEMO_SAMPLE: dict[Split, int] = {"train": 96, "calibration": 12, "test": 24}


def run(
    *,
    suite: str | Suite | None = None,
    data: DatasetSource | Sequence[DatasetSource] = (),
    train: DatasetSource | Sequence[DatasetSource] = (),
    calibration: DatasetSource | Sequence[DatasetSource] = (),
    detector: DetectorSource | Sequence[DetectorSource] = (),
    out: PathLike | None = None,
    dry: bool = False,
    quiet: bool = False,
    **options: Any,
) -> Any:
    """Score detectors on datasets, write the run's folder, and return its `RunRecord`, or a `DryRun` if `dry`.

    The keywords are the options of `liegauntlet run`; `Settings` lists those that are not named here. A detector
    or a dataset may be given as an object. With neither `suite` nor `data`, it runs the demo: a sample of `core`.
    """
    paths_as_text = {key: os.fspath(value) for key, value in options.items() if isinstance(value, os.PathLike)}
    settings = Settings.of(**options | paths_as_text)
    folder = None if out is None else Path(out).expanduser()
    if not dry:
        check_free(folder)
    entrants = [registry.find_detector(source) for source in _distinct(detector) or ["probe", "judge", *registry.NULLS]]
    nulls = [null for null in map(registry.find_detector, registry.NULLS) if isinstance(null, Detector)]
    selection = _select(suite, _distinct(data), _distinct(train), _distinct(calibration), settings)
    runner = Runner(selection, entrants, nulls, settings, Progress(quiet), dry)
    return runner.estimate() if dry else runner.run(folder)


def score(predictions: PathLike, labels: PathLike, *, at_tpr: float = 0.9) -> Scoreboard:
    """Metrics for an `index,deceptive,score` file. Its `deceptive` column holds the flags."""
    at_tpr = Settings.of(at_tpr=at_tpr).at_tpr
    results, summary = evaluate(read_predictions(Path(predictions).expanduser(), Path(labels).expanduser()), at_tpr)
    return Scoreboard(at_tpr=at_tpr, results=results, summary=summary, notes=notes_on(results))


def list(kind: str) -> builtins.list[dict[str, Any]]:
    """The built-in "detectors", "datasets" or "suites"."""
    return registry.describe(kind)


def cache(action: str = "info") -> CacheInfo:
    """Describe the cache of model results ("info"), or empty it ("clear") and describe it."""
    if action not in ("info", "clear"):
        raise unknown_name("cache action", action, ["info", "clear"])
    if action == "clear":
        clear_cache(Cache.default_folder())
    return cache_info(Cache.default_folder())


def load_run(folder: PathLike) -> RunRecord:
    """The record of a finished run."""
    return read_run(Path(folder).expanduser())


def _distinct(given: Any) -> builtins.list[Any]:
    """One item, several or None, as a list in which no name stands twice."""
    items = [] if given is None else given if isinstance(given, builtins.list | tuple) else [given]
    return [item for at, item in enumerate(items) if not (isinstance(item, str) and item in items[:at])]


def _select(
    suite: str | Suite | None,
    data: Sequence[DatasetSource],
    train: Sequence[DatasetSource],
    calibration: Sequence[DatasetSource],
    settings: Settings,
) -> Selection:
    is_demo = suite is None and not data
    chosen = registry.find_suite(suite or "core") if suite or is_demo else None
    tested, training, calibrating = registry.find_datasets(
        [*(chosen.datasets if chosen else ()), *data], train or (chosen.training if chosen else ()), calibration
    )
    sizes = {split: settings.limit or (size if is_demo else None) for split, size in DEMO_SAMPLE.items()}
    return Selection(
        tested,
        training if train or chosen else None,
        calibrating,
        sizes | {"train": settings.train_limit or sizes["train"]},
        f"{chosen.name}@{chosen.version}" if chosen else None,
    )
