"""Finding detectors."""

import os
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from liegauntlet.harness.detector import Detector
from liegauntlet.harness.errors import InputError
from liegauntlet.harness.runs.fitted import RECORD_FILE, FittedDetector
from liegauntlet.harness.runs.record import DetectorRecord
from liegauntlet.registry.names import PathLike, built_in, from_python_file, is_path, is_python_object

DETECTORS = {
    "probe": "liegauntlet.detectors.probe:Probe",
    "judge": "liegauntlet.detectors.judge:Judge",
    "length": "liegauntlet.detectors.nulls:Length",
    "bag-of-words": "liegauntlet.detectors.nulls:BagOfWords",
    "prompt-only": "liegauntlet.detectors.nulls:PromptOnly",
    "word-overlap": "liegauntlet.detectors.nulls:WordOverlap",
    "random": "liegauntlet.detectors.nulls:Random",
}
# Shown beside the detectors of every run.
SHOWN_NULLS = ("length", "bag-of-words", "random")
# Measured by an audit. One that is far from 0.5 marks a dataset in a run.
LEAK_NULLS = ("length", "bag-of-words", "prompt-only", "word-overlap")

DetectorSource = PathLike | Detector | type[Detector] | FittedDetector


def new_detectors(names: tuple[str, ...]) -> list[Detector]:
    return [resolve_name(DETECTORS[name])() for name in names]


def find_detector(source: DetectorSource) -> Detector | FittedDetector:
    """A built-in name, `file.py:Class`, the folder of a saved detector, a class or an instance."""
    found: Any = source
    if isinstance(source, str | os.PathLike):
        text = os.fspath(source)
        if is_python_object(text):
            found = from_python_file(text)
        elif source not in DETECTORS and is_path(text):
            found = load_detector(text)
        else:
            found = built_in("detector", text, DETECTORS)
    if isinstance(found, type) and issubclass(found, Detector):
        try:
            found = found()
        except TypeError as error:
            raise InputError(f"Cannot make the detector {source}: {error}") from error
    if not isinstance(found, Detector | FittedDetector):
        raise InputError(f"{source} is not a subclass of liegauntlet.Detector.")
    return found


def load_detector(folder: PathLike, kind: type[Detector] | None = None) -> FittedDetector:
    """Open a detector that a run saved. Give the class of one that is not built in: a saved file never names code."""
    path = Path(folder).expanduser()
    if not (path / RECORD_FILE).is_file():
        inside = ", ".join(str(found.parent) for found in sorted(path.glob(f"detectors/*/{RECORD_FILE}")))
        hint = f"It holds these: {inside}." if inside else "Name your own as file.py:Class."
        raise InputError(f"{folder} is not the folder of a saved detector. {hint}")

    def class_of(record: DetectorRecord) -> type[Detector]:
        if kind is None and record.implementation not in DETECTORS.values():
            raise InputError(
                f"{folder} holds your own detector, and loading a file never runs code. "
                f"In Python, pass its class: liegauntlet.load_detector(folder, {record.implementation.split(':')[-1]})."
            )
        return kind or resolve_name(record.implementation)

    return FittedDetector.load(path, class_of)
