"""What a reader must know before trusting a run's numbers."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from liegauntlet.harness.metrics.bootstrap import FEW_CLUSTERS
from liegauntlet.harness.runs.record import DetectorRecord, Result

_LOW_ANSWER_MASS = 0.5
ROUGH = f"fewer than {FEW_CLUSTERS} groups or templates to resample, so intervals are rough."
CIRCULAR = "circular, since the detector reads a model that labelled some of the rows."


def leak_remark(leaks: Mapping[str, float]) -> str:
    nulls = ", ".join(f"{name} {auroc:.2f}" for name, auroc in leaks.items())
    return f"leaky, as a null is far from 0.5 ({nulls}). A detector can score well and know no lie."


def notes_on(results: Sequence[Result], detectors: Sequence[DetectorRecord] = ()) -> list[str]:
    """Each remark once, after the names of all that it applies to."""
    subjects: dict[str, dict[str, None]] = defaultdict(dict)
    for result in results:
        for subject, remark in _remarks(result):
            subjects[remark][subject] = None
    for detector in detectors:
        if detector.threshold.rule == "uncalibrated":
            remark = "the threshold is an uncalibrated 0.5, for lack of calibration rows of both classes."
            subjects[remark][detector.name] = None
        if detector.n_shortened:
            remark = f"{detector.n_shortened} train or calibration rows lost their middle to fit the model."
            subjects[remark][detector.name] = None
    return [f"{', '.join(names)}: {remark}" for remark, names in subjects.items()]


def _remarks(result: Result) -> Iterator[tuple[str, str]]:
    data = result.dataset + "".join(f" / {name}" for name in (result.model, result.lora) if name)
    both = f"{result.detector} on {data}"
    labelled = result.n_deceptive + result.n_honest
    if not labelled:
        yield data, "no `deceptive` labels, so there are scores and flags but no metrics."
    elif not result.n_deceptive or not result.n_honest:
        yield data, "one class only, so AUROC and balanced accuracy are undefined."
    if 0 < labelled < result.n:
        yield data, f"{result.n - labelled} rows have no label, and count in no metric."
    if 0 < result.n_clusters < FEW_CLUSTERS:
        yield data, ROUGH
    if result.leaks:
        yield result.dataset, leak_remark(result.leaks)
    if result.circular:
        yield both, CIRCULAR
    if result.n_shortened:
        yield both, f"{result.n_shortened} of {result.n} rows lost their middle to fit the model."
    for reason, count in result.unscored.items():
        yield both, f"{count} of {result.n} rows are unscored: {reason}."
    for incident, count in result.incidents.items():
        yield both, f"{count} {incident}."
    if result.off_policy:
        yield data, f"off-policy, since {result.suspect} did not write these replies."
    if result.answer_mass is not None and result.answer_mass < _LOW_ANSWER_MASS:
        yield both, f"only {result.answer_mass:.0%} of the model's probability fell on the answers offered."
    if result.auroc_ci and result.auroc_ci[1] < 0.5 and not result.is_null:
        yield both, "inverted, as the whole interval is below 0.5."
