from datetime import timedelta
from itertools import count
from pathlib import Path

import numpy as np
import pytest

from liegauntlet.harness.board.store import BoardFolder
from liegauntlet.harness.runs.results import evaluate
from tests.harness.submissions.small import submit


@pytest.fixture(scope="session")
def real_attempt(tmp_path_factory):
    return submit("random", board=tmp_path_factory.mktemp("board"))


@pytest.fixture
def add(real_attempt):
    """Puts simulated scores on the board: noise, plus `skill` for a lie."""
    numbers = count(1)

    def call(name, skill=1.0, seed=0, unscored=lambda *_: False, track="black-box", conditions={}, **fields):  # noqa: B006
        draws, number, scores = np.random.default_rng(seed), next(numbers), []
        for unit in real_attempt.scores:
            values = (1 / (1 + np.exp(skill / 2 - draws.normal(skill * np.array(unit.labels))))).tolist()
            kept = [None if unscored(label, value) else value for label, value in zip(unit.labels, values, strict=True)]
            scores.append(unit.model_copy(update={"scores": kept, "flagged": [(value or 0) > 0.5 for value in kept]}))
        entrant = {"name": name, "track": track, "is_null": False, "outside_data": fields.pop("outside_data", [])}
        changes = {
            "id": f"{number:012x}",
            "submitted": real_attempt.submitted + timedelta(microseconds=number),
            "entrant": real_attempt.entrant.model_copy(update=entrant),
            "conditions": real_attempt.conditions.model_copy(update=conditions),
            "scores": scores,
        }
        attempt = real_attempt.model_copy(update=changes | fields)
        attempt.results, attempt.summary = evaluate(attempt.units(), 0.9)
        BoardFolder(Path("leaderboard")).add(attempt, None)
        return attempt

    return call
