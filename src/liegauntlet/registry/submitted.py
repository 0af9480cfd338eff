"""What the child process of `submit` calls."""

from pathlib import Path

from liegauntlet.detectors.catalogue import DETECTORS
from liegauntlet.harness.detector import Detector
from liegauntlet.harness.errors import InputError
from liegauntlet.harness.submissions.job import Job
from liegauntlet.harness.submissions.trial import try_detector
from liegauntlet.registry.detectors import find_detectors, named


def try_submitted(folder: Path) -> None:
    try_detector(folder, _find)


def _find(job: Job) -> Detector:
    source = named(job.location) if job.source.kind == "named" else job.location
    (detector,) = find_detectors([source], job.source.options)
    if not isinstance(detector, Detector):
        raise InputError("it is a saved detector. Submit its code, which the board fits anew.")
    # With options, a known detector is another entry.
    changes = ", ".join(f"{key}={value}" for key, value in job.source.options.items() if job.source.kind == "named")
    detector.name = job.manifest.name or f"{detector.name} {changes}".strip()[:100]
    is_built_in = job.source.kind == "named" and job.location == detector.name
    if detector.name.lower() in DETECTORS and not is_built_in:
        raise InputError(f"{detector.name} is a built-in detector's name. Give yours another with --name.")
    detector.track = job.manifest.track or detector.track
    return detector
