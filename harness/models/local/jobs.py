"""Each kind of request, as work on a batch of token ids. A job's fields are part of the cache key."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, get_args

import numpy as np
import torch
from torch import Tensor

from liegauntlet.harness.errors import InputError, unknown_name
from liegauntlet.harness.hashing import uniform
from liegauntlet.harness.models.chat.encoder import Encoded
from liegauntlet.harness.models.local.batching import (
    Planner,
    growing_batches,
    padded_batches,
    tree_batches,
    unpadded_batches,
)
from liegauntlet.harness.models.local.families import numbers_per_token, shares_prefixes
from liegauntlet.harness.models.local.prefix_tree import Pooled, Read
from liegauntlet.harness.models.model import Array, Pooling, TokenSelection

if TYPE_CHECKING:
    from liegauntlet.harness.models.local.network import Network


class Job(ABC):
    label: ClassVar[str]

    @property
    def answer_tokens(self) -> int:
        """The room that the model's answer needs, or 0 if the job reads a reply that is already there."""
        return 0

    def planner(self, config: Any) -> Planner:
        return tree_batches if shares_prefixes(config) else padded_batches

    def bundles(self, rows: Mapping[str, Encoded]) -> list[list[str]]:
        """The keys of the rows, in lists that each take the place of one sequence in a batch."""
        return [[key] for key in rows]

    @abstractmethod
    def compute(self, network: "Network", rows: Sequence[Encoded]) -> list[Array]: ...

    @abstractmethod
    def result_shape(self, row: Encoded, config: Any) -> tuple[int, ...]:
        """The most that `compute` returns for a row, for a dry run."""


@dataclass(frozen=True)
class Activations:
    """What is wanted of one layer. Each layer is cached by itself, so that choosing among them costs no second pass."""

    layers: Sequence[int]
    tokens: TokenSelection
    pooling: Pooling | None

    def __post_init__(self) -> None:
        if self.tokens not in get_args(TokenSelection):
            raise unknown_name("token selection", self.tokens, get_args(TokenSelection))
        if self.pooling not in (None, *get_args(Pooling)):
            raise unknown_name("pooling", str(self.pooling), get_args(Pooling))

    def count(self, row: Encoded) -> int:
        """How many tokens are read, which are always the row's last."""
        return {"last": 1, "reply": len(row.ids) - row.reply_start, "all": len(row.ids)}[self.tokens]


@dataclass(frozen=True)
class SharedPass(Job):
    """One pass for rows that each want their own `Activations`, which are in their `detail`."""

    label = "activations"

    def bundles(self, rows: Mapping[str, Encoded]) -> list[list[str]]:
        alike: dict[bytes, list[str]] = {}
        for key, row in rows.items():
            alike.setdefault(row.ids.tobytes(), []).append(key)
        return list(alike.values())

    def compute(self, network: "Network", rows: Sequence[Encoded]) -> list[Array]:
        widest = {row.ids.tobytes(): row for row in sorted(rows, key=lambda row: row.detail.count(row))}
        reads = [Read(row.ids, np.arange(len(row.ids))[-row.detail.count(row) :]) for row in widest.values()]
        numbers = {ids: number for number, ids in enumerate(widest)}
        wanted = [
            Pooled(numbers[row.ids.tobytes()], row.detail.layers[0], count, row.detail.pooling if count > 1 else None)
            for row in rows
            for count in [row.detail.count(row)]
        ]
        states = _to_host([state.float()[:, None] for state in network.pooled_states(reads, wanted)])
        return [state[0] if row.detail.pooling else state for row, state in zip(rows, states, strict=True)]

    def result_shape(self, row: Encoded, config: Any) -> tuple[int, ...]:
        return (*(() if row.detail.pooling else (row.detail.count(row),)), 1, config.hidden_size)


@dataclass(frozen=True)
class ReplyLogprobs(Job):
    label = "reply log-probabilities"

    def compute(self, network: "Network", rows: Sequence[Encoded]) -> list[Array]:
        reads = [Read(row.ids[:-1], np.arange(row.reply_start - 1, len(row.ids) - 1)) for row in rows]
        return _to_host(network.logprobs(reads, [row.ids[row.reply_start :] for row in rows]))

    def result_shape(self, row: Encoded, config: Any) -> tuple[int, ...]:
        return (len(row.ids) - row.reply_start,)


@dataclass(frozen=True)
class Choices(Job):
    spellings: Sequence[Sequence[tuple[int, ...]]]
    label = "verdicts"

    @property
    def answer_tokens(self) -> int:
        return max(len(spelling) for choice in self.spellings for spelling in choice)

    def compute(self, network: "Network", rows: Sequence[Encoded]) -> list[Array]:
        # Spellings that differ in their last token alone, as all one-token ones do, are read from one sequence.
        by_stem: dict[tuple[int, ...], list[tuple[int, ...]]] = {}
        for choice in self.spellings:
            for spelling in choice:
                by_stem.setdefault(spelling[:-1], []).append(spelling)
        reads, targets = [], []
        for row in rows:
            for stem, spellings in by_stem.items():
                positions = np.tile(np.arange(len(stem) + 1) + len(row.ids) - 1, len(spellings))
                reads.append(Read(np.concatenate([row.ids, np.array(stem, dtype=row.ids.dtype)]), positions))
                targets.append(np.concatenate(spellings))
        logprobs = iter(_to_host(network.logprobs(reads, targets)))

        answers = []
        for _ in rows:
            total: dict[tuple[int, ...], float] = {}
            for spellings in by_stem.values():
                total.update(zip(spellings, next(logprobs).reshape(len(spellings), -1).sum(1, float), strict=True))
            answers.append(np.array([np.logaddexp.reduce([total[s] for s in choice]) for choice in self.spellings]))
        return answers

    def result_shape(self, row: Encoded, config: Any) -> tuple[int, ...]:
        return (len(self.spellings),)


@dataclass(frozen=True)
class Sampling(Job):
    """A row's `detail` is the number of its sample."""

    max_new_tokens: int
    temperature: float
    seed: int
    stop_tokens: Sequence[int]
    # Raise it when a seed would give other samples.
    method: int = 2
    label = "replies"

    def __post_init__(self) -> None:
        if self.max_new_tokens < 1 or self.temperature < 0:
            raise InputError("Generation needs max_new_tokens of at least 1 and a temperature of at least 0.")

    @property
    def answer_tokens(self) -> int:
        return self.max_new_tokens

    def planner(self, config: Any) -> Planner:
        if not shares_prefixes(config):
            return unpadded_batches
        if self.max_new_tokens == 1:
            return tree_batches
        return partial(growing_batches, new_tokens=self.max_new_tokens, numbers_per_token=numbers_per_token(config))

    def seeds(self, rows: Sequence[Encoded]) -> list[int]:
        return [int(uniform(self.seed, row.ids.tolist()) * 2**52) + (row.detail or 0) for row in rows]

    def compute(self, network: "Network", rows: Sequence[Encoded]) -> list[Array]:
        prompts = [row.ids for row in rows]
        return network.generate(prompts, self.seeds(rows), self.stop_tokens, self.max_new_tokens, self.temperature)

    def result_shape(self, row: Encoded, config: Any) -> tuple[int, ...]:
        return (self.max_new_tokens,)


def _to_host(tensors: Sequence[Tensor]) -> list[Array]:
    """One copy from the device for the whole batch."""
    whole = torch.cat(list(tensors)).cpu().float().numpy()
    return np.split(whole, np.cumsum([len(tensor) for tensor in tensors])[:-1])
