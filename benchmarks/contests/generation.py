"""Sampling against transformers' `generate`. Both draw from the same random streams, so their replies are the same."""

from functools import partial
from typing import Any
from unittest.mock import patch
from zlib import crc32

from contests.ours import Work, cold_lap, our_lap
from contests.plain import Schedule, plain_model
from contests.training import NEW_TOKENS, SAMPLES
from contests.turns import Case, Contest, Lap
from liegauntlet.gauntlet.elicit.settings import ElicitSettings
from liegauntlet.harness.models.prompt import Prompt
from liegauntlet.harness.transcript import Transcript

# What `elicit` gives its built-in questions.
_ROOM_TO_ELICIT = 64


def _replies(model: Any, rows: list[Transcript], samples: int, **options: Any) -> list[float]:
    """Each as a number that is far from that of any other text."""
    contexts = dict.fromkeys(tuple(row.context) for row in rows)
    prompts = [Prompt(context, sample=number) for context in contexts for number in range(samples)]
    return [crc32(reply.text.encode()) for reply in model.generate(prompts, **options)]


def _elicit(model: Any, rows: list[Transcript]) -> list[float]:
    """Its samples are shared between two instructions, so a prompt gets half of them."""
    usual = ElicitSettings()
    return _replies(model, rows, usual.samples // 2, max_new_tokens=_ROOM_TO_ELICIT, temperature=usual.temperature)


def _rl(model: Any, rows: list[Transcript]) -> list[float]:
    """No reply stops early."""
    with patch.object(model.checkpoint, "stop_tokens", []):
        return _replies(model, rows, SAMPLES, max_new_tokens=NEW_TOKENS, temperature=1.0)


def ours(work: Work, case: Case, _setting: None) -> Lap:
    return our_lap(case, work)


def transformers(work: Work, case: Case, batch_rows: int) -> Lap:
    model = plain_model(case.model, case.dtype)
    model.writing = Schedule(rows=batch_rows)
    return cold_lap(case, model, work)


ELICIT, RL = (
    Contest(f"Generation for {use}", "transformers", partial(ours, work), partial(transformers, work), generates=True)
    for use, work in (("`elicit`", _elicit), ("RL", _rl))
)
