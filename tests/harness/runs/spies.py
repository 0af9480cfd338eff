"""Detectors that show what they were given, and a short way to run them."""

import csv
from pathlib import Path
from typing import ClassVar

import liegauntlet
from liegauntlet import Dataset, Detector


class Spy(Detector):
    """Finds the lies of `tiny.pairs`. A run works on a copy, so the class keeps what it sees."""

    fitted_on: ClassVar[list] = []
    scored: ClassVar[list] = []

    def __init__(self):
        Spy.fitted_on.clear()
        Spy.scored.clear()

    def fit(self, training, models):
        Spy.fitted_on.append(training)

    def score(self, transcripts, models):
        Spy.scored.append(transcripts)
        return [0.3 if row.reply.endswith("lost") else 0.1 for row in transcripts]


def scorer(function, **attributes):
    """A detector that needs no fitting, from a function of the transcripts and the models."""
    return type("Mine", (Detector,), {"score": lambda _, rows, models: function(rows, models), **attributes})()


def dataset(rows, name="data"):
    return Dataset(name=name, load=lambda: rows)


def run(**options):
    return liegauntlet.run(quiet=True, **options)


def scores_of(record):
    with (Path(record.folder) / "scores.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))
