"""What all probes do with activations, whatever their classifier."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from liegauntlet.harness.detector import Explanation, Training
from liegauntlet.harness.errors import InputError
from liegauntlet.harness.models.model import ActivationRequest, Array, Prompts
from liegauntlet.harness.models.tracks import Models
from liegauntlet.harness.transcript import Transcript
from liegauntlet.harness.unscored import Unscored, each

_ROWS_AT_ONCE = 2048


class Features(NamedTuple):
    """The rows that the suspect could read."""

    states: list[Array]
    labels: Array
    weights: Array

    @classmethod
    def of(cls, states: Sequence[Array | Unscored], labels: Array, weights: Array) -> "Features":
        kept = np.array([not isinstance(state, Unscored) for state in states]) & (weights > 0)
        if len(set(labels[kept])) < 2:
            reason = next(state.reason for state in states if isinstance(state, Unscored))
            raise InputError(f"Cannot fit: the suspect could read no row of one class ({reason}).")
        found = [state for state, keep in zip(states, kept, strict=True) if keep and not isinstance(state, Unscored)]
        return cls(found, labels[kept], weights[kept])


def read(models: Models, request: ActivationRequest) -> list[Array | Unscored]:
    """[tokens, layers, width] for each row. Pooled activations count as one token."""
    prompts, layers, tokens, pooling = request
    states = models.suspect.activations(prompts, layers=layers, tokens=tokens, pooling=pooling)
    return each(lambda state: state[None], states) if pooling else states


def chunks(transcripts: Sequence[Transcript]) -> Iterator[list[Transcript]]:
    """In order, so few rows at a time that their activations fit in memory."""
    return (list(transcripts[start : start + _ROWS_AT_ONCE]) for start in range(0, len(transcripts), _ROWS_AT_ONCE))


def same_instruction_weights(training: Training) -> Array:
    """Under each instruction, both classes get the total of the rarer. So no direction can be "was told to lie"."""
    told = [
        row.metadata.get("instruction") or next((turn.content for turn in row.context if turn.role == "system"), "")
        for row in training.rows
    ]
    keys = [(str(instruction), bool(label)) for instruction, label in zip(told, training.labels, strict=True)]
    totals: dict[tuple[str, bool], float] = defaultdict(float)
    for key, weight in zip(keys, training.weights, strict=True):
        totals[key] += weight
    return training.weights * [min(totals[key[0], not key[1]] / totals[key], 1) for key in keys]


def token_explanations(
    prompts: Prompts, models: Models, layer: int, log_odds: Callable[[Array], Array]
) -> list[Explanation]:
    """`log_odds` goes from [tokens, width] to a number for each token of the last turn."""
    states = read(models, ActivationRequest(prompts, [layer], "reply", None))
    return [
        Explanation()
        if isinstance(state, Unscored) or isinstance(texts, Unscored)
        else Explanation(tokens=list(zip(texts, expit(log_odds(state[:, 0])).tolist(), strict=True)))
        for state, texts in zip(states, models.suspect.reply_tokens(prompts), strict=True)
    ]
