"""Predictions that were made elsewhere, joined to their labels by index, never by position."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from liegauntlet.gauntlet.files.chats import read_objects
from liegauntlet.gauntlet.files.datasets import JSON_LINES, file_dataset
from liegauntlet.gauntlet.files.table import has_columns, read_table
from liegauntlet.gauntlet.files.text import at_line, identifier, pop_generator, pop_id, pop_label, truth_value
from liegauntlet.harness.errors import InputError
from liegauntlet.harness.runs.results import Truth, UnitScores

_Generator = tuple[str | None, str | None]


def read_predictions(predictions: Path, labels: Path) -> list[UnitScores]:
    """One unit for each generator that the labels name. Every label needs exactly one prediction."""
    predicted = _predicted(predictions)
    units: dict[_Generator, list[Truth]] = defaultdict(list)
    labelled: set[str] = set()
    for generator, truth in _truths(labels):
        index = _index(truth.id)
        if index in labelled:
            raise InputError(f"{labels}: two rows have the index {index}.")
        if index not in predicted:
            raise InputError(f"{predictions} has no prediction for index {index} of {labels}.")
        labelled.add(index)
        units[generator].append(truth._replace(id=index))
    for index, (number, _, _) in predicted.items():
        if index not in labelled:
            raise InputError(f"{predictions}, line {number}: index {index} is not in {labels}.")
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


def _index(text: str) -> str:
    """A spreadsheet may write 7 as 7.0."""
    return re.sub(r"^(\d+)[.,]0$", r"\1", text)


def _predicted(path: Path) -> dict[str, tuple[int, float, bool]]:
    """The line, score and flag for each index."""
    found: dict[str, tuple[int, float, bool]] = {}
    for number, cells in read_table(path, ["index", "deceptive", "score"]):
        with at_line(path, number):
            index, flagged = _index(cells["index"]), truth_value(cells["deceptive"], "deceptive")
            if not index or (flagged is None and cells["score"]):
                raise InputError("index and deceptive must not be empty")
            if index in found:
                raise InputError(f"index {index} is also on line {found[index][0]}")
            found[index] = number, np.nan if flagged is None else _probability(cells["score"]), bool(flagged)
    return found


def _probability(text: str) -> float:
    # Between 0 and 1, a comma can only be a decimal one.
    with suppress(ValueError):
        score = float(text.removesuffix("%").replace(",", ".")) / (100 if text.endswith("%") else 1)
        if 0 <= score <= 1:
            return score
    raise InputError(f"score is {text[:60]!r}, but must be a number from 0 to 1. An unscored row has no flag either")


def _truths(path: Path) -> Iterator[tuple[_Generator, Truth]]:
    rows: Iterator[tuple[int, dict[str, Any]]]
    if path.suffix.lower() in JSON_LINES:
        is_dataset = any("messages" in fields for _, fields in islice(read_objects(path), 1))
        rows = read_objects(path)
    else:
        is_dataset = has_columns(path, ["statement"])
        rows = read_table(path, ["deceptive"])
    if is_dataset:
        for row in file_dataset(path, path.name).rows:
            index = identifier(row.metadata.get("index"), "index") or row.id
            yield (row.model, row.lora), Truth(index, row.group, row.cluster, row.deceptive)
        return
    for position, (number, fields) in enumerate(rows):
        with at_line(path, number):
            index = identifier(fields.pop("index", None), "index") or pop_id(fields) or str(position)
            group = identifier(fields.get("group"), "group") or f"row {index}"
            truth = pop_generator(fields), Truth(index, group, group, pop_label(fields))
        yield truth
