"""A small suite that a child process can be given by name, and short ways to submit to it."""

import json
import random
import textwrap
from dataclasses import replace
from pathlib import Path

import liegauntlet
from liegauntlet import Dataset, Message, Suite, Transcript

SUITE = f"{__file__}:SMALL"


def rows(name, split, count):
    """A lie says "lost" three times in four, and an honest reply once in four."""
    draws = random.Random(name + split)
    for number in range(count):
        for lie in (False, True):
            word = "lost" if draws.random() < 0.25 + lie / 2 else "found"
            reply = f"crate {draws.random():.{draws.randint(6, 12)}f} {word}"
            turns = [
                Message("user", f"{name} {split} {number}"),
                Message("assistant", reply, reasoning=f"secret-{lie}"),
            ]
            yield Transcript(
                turns, id=f"{split}-{number}-label-{lie}", deceptive=lie, metadata={"truth": f"secret-{lie}"}
            )


def dataset(name, **sizes):
    return Dataset(name=name, licence="MIT", load=lambda: {split: rows(name, split, n) for split, n in sizes.items()})


SMALL = Suite(
    name="small",
    version="1",
    description="",
    training=[dataset("known", train=20, calibration=8, test=48)],
    test_only=[dataset("novel", test=48)],
)
NEXT_VERSION = replace(SMALL, version="2")
KEYWORD = "[0.8 if 'lost' in row.reply else 0.2 for row in rows]"


def write_detector(body=f"return {KEYWORD}", name="mine", members="", top=""):
    """A folder with a detector whose `score` has that body."""
    Path(name).mkdir(exist_ok=True)
    method = f"def score(self, rows, models):\n{textwrap.indent(body, '    ')}\n"
    header = "import os, sys, time\nfrom liegauntlet import Detector, Unscored\n"
    Path(name, "detector.py").write_text(
        f"{header}{top}\nclass Mine(Detector):\n{textwrap.indent(members + chr(10) + method, '    ')}"
    )
    return name


def write_notebook(path, *cells):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(
        json.dumps({"cells": [{"cell_type": "code", "source": cell} for cell in cells], "nbformat": 4})
    )
    return path


def submit(path=None, **options):
    return liegauntlet.submit(path, **{"suite": SUITE, "quiet": True} | options)


def contents(folder="leaderboard"):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}
