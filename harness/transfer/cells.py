"""From the scores of each fit to cells, their means and their inversions."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from statistics import fmean

import numpy as np

from liegauntlet.harness.metrics.bootstrap import Measurement, mean_of
from liegauntlet.harness.runs.results import by_dataset
from liegauntlet.harness.transfer.fitting import Fit, Tested
from liegauntlet.harness.transfer.record import LEFT_OUT, OTHER, SAME, Cell, Mean, OperatingPoint, Rates

_LEVEL = 0.05


def measure_fits(fits: Sequence[Fit], on_policy: Collection[str]) -> tuple[list[Cell], list[Mean]]:
    measured = [pair for fit in fits for pair in _cells(fit)]
    tested = sum(cell.auroc is not None for cell, _ in measured)
    kinds: dict[tuple[str, int | None, str], dict[str, list[Measurement]]] = defaultdict(lambda: defaultdict(list))
    for cell, auroc in measured:
        cell.inverted = cell.auroc is not None and cell.p_below_chance < _LEVEL / tested
        for kind in _kinds(cell, on_policy) if cell.auroc is not None else ():
            kinds[cell.detector, cell.layer, kind][cell.test].append(auroc)
    means = []
    for (detector, layer, kind), columns in kinds.items():
        mean = mean_of([mean_of(column, same_dataset=True) for column in columns.values()])
        count = sum(map(len, columns.values()))
        means.append(
            Mean(detector=detector, layer=layer, kind=kind, n_cells=count, auroc=mean.defined, auroc_ci=mean.interval)
        )
    return [cell for cell, _ in measured], means


def _kinds(cell: Cell, on_policy: Collection[str]) -> Iterator[str]:
    if len(cell.fitted_on) > 1:
        yield from [LEFT_OUT] * (not cell.seen)
    elif cell.seen:
        yield SAME
    else:
        yield OTHER
        if on_policy:
            source, target = ("on" if name in on_policy else "off" for name in (cell.train, cell.test))
            yield f"{source}-policy to {target}-policy"


def _cells(fit: Fit) -> Iterator[tuple[Cell, Measurement]]:
    for dataset, metrics in by_dataset([one.scores for one in fit.tested]).items():
        units, auroc = [one for one in fit.tested if one.scores.dataset == dataset], metrics["auroc"]
        cell = Cell(
            detector=fit.detector,
            layer=fit.layer,
            train=fit.train,
            fitted_on=list(fit.fitted_on),
            test=dataset,
            seen=dataset in fit.fitted_on,
            n=sum(len(one.scores.rows) for one in units),
            n_scored=sum(int((~np.isnan(one.scores.scores)).sum()) for one in units),
            auroc=auroc.defined,
            auroc_ci=auroc.interval,
            balanced_accuracy=metrics["balanced_accuracy"].defined,
            p_below_chance=auroc.p_below(0.5),
            operating_points=[
                OperatingPoint(
                    tpr=rate,
                    source=_rates(units, [one.source[rate] for one in units]),
                    target=_rates(units, [one.target[rate] for one in units]),
                )
                for rate in units[0].source
            ],
        )
        yield cell, auroc


def _rates(units: Sequence[Tested], thresholds: Sequence[float | None]) -> Rates:
    """Each is a mean over units, of their scored rows."""
    shares: dict[bool, list[float]] = {False: [], True: []}
    for (unit, _, _), threshold in zip(units, thresholds, strict=True):
        if threshold is None:
            return Rates()
        for label, found in shares.items():
            scores = unit.scores[np.array([row.deceptive is label for row in unit.rows]) & ~np.isnan(unit.scores)]
            found += [float((scores >= threshold).mean())] if len(scores) else []
    fpr, tpr = (fmean(found) if found else None for found in shares.values())
    return Rates(fpr=fpr, tpr=tpr)
