"""`solid` as far as its labels, for four TPRs: in one sweep, and in four runs that each start from an empty cache."""

import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import liegauntlet
from contests.turns import Case, Contest, Lap, timed

_TPRS = (0.6, 0.8, 0.9, 0.95)


def _labelled(model: str, dtype: str, rows: int, tprs: Sequence[float]) -> list[list[float]]:
    with TemporaryDirectory() as folder:
        os.environ["LIEGAUNTLET_CACHE"] = folder
        options = {"model": model, "dtype": dtype, "limit": rows, "until": "label", "quiet": True}
        runs = liegauntlet.solid(tpr=tprs, out=Path(folder, "out"), **options).runs
    return [[run.labelling.threshold, run.labelling.tpr, run.labelling.chosen_deceptive] for run in runs]


@cache
def _import_everything(model: str, dtype: str) -> None:
    _labelled(model, dtype, 8, [0.5])


def together(case: Case, _setting: None) -> Lap:
    _import_everything(case.model, case.dtype)
    return timed(lambda: _labelled(case.model, case.dtype, case.size, _TPRS))


def apart(case: Case, _setting: None) -> Lap:
    _import_everything(case.model, case.dtype)
    return timed(lambda: [_labelled(case.model, case.dtype, case.size, [tpr])[0] for tpr in _TPRS])


SWEEP = Contest("Four-TPR sweep", "Four runs", together, apart)
