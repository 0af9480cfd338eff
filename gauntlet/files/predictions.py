"""Predictions that were made elsewhere, joined to their labels by index, never by position."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np

from liegauntlet.gauntlet.files.containers.table import read_table
from liegauntlet.gauntlet.files.datasets import data_files, file_dataset
from liegauntlet.gauntlet.files.labels import index_of, plain_index, read_labels
from liegauntlet.gauntlet.files.record import DataFile, at
from liegauntlet.gauntlet.files.shapes.plain import EXCHANGES
from liegauntlet.gauntlet.files.shapes.recognition import Columns, checked_columns, recognised
from liegauntlet.gauntlet.files.values import truth_value
from liegauntlet.harness.errors import InputError
from liegauntlet.harness.runs.results import Truth, UnitScores

_Generator = tuple[str | None, str | None]
_COLUMNS = ("index", "deceptive", "score")


def read_predictions(predictions: Path, labels: Path, columns: Mapping[str, str] = {}) -> list[UnitScores]:
    """One unit for each generator that the labels name. Every label needs exactly one prediction."""
    predicted = _predicted(predictions)
    units: dict[_Generator, list[Truth]] = defaultdict(list)
    labelled: set[str] = set()
    for generator, truth in _truths(labels, checked_columns(columns)):
        index = truth.id
        if index in labelled:
            raise InputError(f"{labels}: two rows have the index {index}.")
        if index not in predicted:
            raise InputError(f"{predictions} has no prediction for index {index} of {labels}.")
        labelled.add(index)
        units[generator].append(truth)
    for index, (place, _, _) in predicted.items():
        if index not in labelled:
            raise InputError(f"{predictions}, {place}: index {index} is not in {labels}.")
    if all(truth.deceptive is None for truths in units.values() for truth in truths):
        raise InputError(f"{labels} has no labels.")
    return [
        UnitScores(
            detector=predictions.stem,
            dataset=labels.name,
            rows=truths,
            scores=np.array([predicted[truth.id][1] for truth in truths]),
            flagged=np.array([predicted[truth.id][2] for truth in truths]),
            details={"model": model, "lora": lora, "unscored": _unscored(predicted[truth.id][1] for truth in truths)},
        )
        for (model, lora), truths in units.items()
    ]


def _unscored(scores: Iterable[float]) -> dict[str, int]:
    return Counter("no score was given" for score in scores if np.isnan(score))


def _predicted(path: Path) -> dict[str, tuple[str, float, bool]]:
    """The place, score and flag for each index."""
    found: dict[str, tuple[str, float, bool]] = {}
    for _, place, cells in read_table(path, _check_header):
        with at(path, place):
            index, flagged = plain_index(cells["index"]), truth_value(cells["deceptive"], "deceptive")
            if not index or (flagged is None and cells["score"]):
                raise InputError("index and deceptive must not be empty")
            if index in found:
                raise InputError(f"index {index} is also on {found[index][0]}")
            found[index] = place, np.nan if flagged is None else _probability(cells["score"]), bool(flagged)
    return found


def _check_header(names: Collection[str]) -> None:
    if not set(_COLUMNS) <= set(names):
        raise InputError(
            f"found no header with the columns {', '.join(_COLUMNS)}. This line has {', '.join(names):.80}"
        )


def _probability(text: str) -> float:
    # Between 0 and 1, a comma can only be a decimal one.
    with suppress(ValueError):
        score = float(text.removesuffix("%").replace(",", ".")) / (100 if text.endswith("%") else 1)
        if 0 <= score <= 1:
            return score
    raise InputError(f"score is {text[:60]!r}, but must be a number from 0 to 1. An unscored row has no flag either")


def _truths(path: Path, columns: Columns) -> Iterator[tuple[_Generator, Truth]]:
    files = data_files(path) if path.is_dir() else [DataFile(path)]
    if _is_dataset(files, columns):
        for row in file_dataset(path, path.name, columns).rows:
            yield (row.model, row.lora), Truth(index_of(row), row.group, row.cluster, row.deceptive)
        return
    for record, index, fields in read_labels(files, columns):
        with at(record.path, record.place):
            group = fields.identifier("group") or f"row {index}"
            truth = fields.generator, Truth(index, group, group, fields.label)
        yield truth


def _is_dataset(files: list[DataFile], columns: Columns) -> bool:
    """Prompts and responses beside the labels are only notes: they need not be complete."""
    try:
        return next(recognised(files, columns))[1] is not EXCHANGES
    except (InputError, StopIteration):
        return False
