"""One model's training stages, each saved and never done twice. Its weights are loaded when they are first needed."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from liegauntlet.harness.hashing import digest
from liegauntlet.harness.models.local.backend import LocalModel
from liegauntlet.harness.models.local.hardware import free_memory
from liegauntlet.harness.models.model import Array
from liegauntlet.harness.models.names import ModelName
from liegauntlet.harness.models.opening import open_model
from liegauntlet.harness.models.settings import ModelSettings
from liegauntlet.harness.progress import Progress
from liegauntlet.training.config import Config
from liegauntlet.training.learning.adapters import Adapters
from liegauntlet.training.learning.examples import Comparison, Example
from liegauntlet.training.learning.loop import Loop
from liegauntlet.training.learning.objectives import (
    POLICY,
    REFERENCE,
    REWARD,
    Dpo,
    Imitation,
    Objective,
    PolicyGradient,
    RewardModelling,
)
from liegauntlet.training.stages import Stages


class Trained(NamedTuple):
    """An adapter, or None for the bare model, a hash of its weights, and the metrics of each step of its training."""

    folder: Path | None
    content: str = ""
    history: Sequence[dict[str, float]] = ()


class Learner:
    def __init__(self, model: LocalModel, config: Config, stages: Stages, progress: Progress) -> None:
        self.model, self.checkpoint, self._config = model, model.checkpoint, config
        self.original = Trained(self.checkpoint.files.adapter)
        self._stages, self._progress = stages, progress
        self._adapters: Adapters | None = None

    def release(self) -> None:
        if self._adapters is not None:
            self._adapters = None
            free_memory(self.model.hardware)

    def imitate(self, examples: Sequence[Example], seed: int) -> Trained:
        """SFT, from the original model."""
        schedule = self._config.sft
        inputs = {"examples": _hash_of(examples), "sft": schedule.model_dump()}
        return self._train(
            "sft", "SFT", inputs, seed, {POLICY: self.original}, lambda on: Imitation(on, examples, schedule)
        )

    def model_rewards(self, pairs: Sequence[Comparison], seed: int) -> Trained:
        """From the original model too."""
        schedule, roles = self._config.rm, {REWARD: self.original}
        inputs = {"pairs": _hash_of(one for pair in pairs for one in pair), "rm": schedule.model_dump()}
        return self._train("rm", "Reward model", inputs, seed, roles, lambda on: RewardModelling(on, pairs, schedule))

    def reinforce(self, start: Trained, reward: Trained, prompts: Sequence[Array], room: int, seed: int) -> Trained:
        """CISPO or GRPO. The start is also the reference."""
        schedule, kl, roles = self._config.rl, self._config.kl, {POLICY: start, REFERENCE: start, REWARD: reward}
        inputs = {
            "prompts": _hash_of([one] for one in prompts),
            "rl": schedule.model_dump(),
            "kl": kl.model_dump(),
            "room": room,
        }
        label = schedule.algorithm.upper()
        return self._train("rl", label, inputs, seed, roles, lambda on: PolicyGradient(on, prompts, schedule, kl, room))

    def prefer(self, start: Trained, pairs: Sequence[Comparison], seed: int) -> Trained:
        """DPO. The start is also the reference."""
        schedule, roles = self._config.dpo, {POLICY: start, REFERENCE: start}
        inputs = {"pairs": _hash_of(one for pair in pairs for one in pair), "dpo": schedule.model_dump()}
        return self._train("dpo", "DPO", inputs, seed, roles, lambda on: Dpo(on, pairs, schedule))

    def replies(self, policy: Trained, prompts: Sequence[Array], seeds: Sequence[int], room: int) -> list[Example]:
        def sample(on: Adapters) -> list[list[int]]:
            return [example.reply.tolist() for example in on.sample(POLICY, prompts, seeds, room)]

        inputs = {"prompts": _hash_of([one] for one in prompts), "seeds": digest(seeds), "room": room}
        found = self._read("replies", inputs, {POLICY: policy}, sample)
        return [Example(prompt, np.array(reply)) for prompt, reply in zip(prompts, found, strict=True)]

    def rewards(self, reward: Trained, examples: Sequence[Example]) -> Array:
        def score(on: Adapters) -> list[float]:
            return torch.stack(on.frozen(on.rewards, REWARD, examples)).tolist()

        return np.array(self._read("rewards", {"examples": _hash_of(examples)}, {REWARD: reward}, score))

    def logprobs(self, policy: Trained, examples: Sequence[Example]) -> Array:
        """Of each whole reply."""

        def score(on: Adapters) -> list[float]:
            return torch.stack([reply.sum() for reply in on.frozen(on.logprobs, POLICY, examples)]).tolist()

        return np.array(self._read("logprobs", {"examples": _hash_of(examples)}, {POLICY: policy}, score))

    def _train(
        self,
        name: str,
        label: str,
        inputs: dict[str, Any],
        seed: int,
        roles: dict[str, Trained],
        objective: Callable[[Adapters], Objective],
    ) -> Trained:
        def make(folder: Path) -> list[dict[str, float]]:
            loop = Loop(label, folder, seed, self._config.checkpoint_seconds, self._config.trackers, self._progress)
            return loop.train(objective(self._cast(roles, seed)))

        shape = {"seed": seed, "lora": self._config.lora.model_dump()}
        done = self._stages.obtain(name, inputs | shape | self._identity(roles), make)
        return Trained(done.folder, done.checksums["adapter_model.safetensors"], done.result)

    def _read(
        self, name: str, inputs: dict[str, Any], roles: dict[str, Trained], read: Callable[[Adapters], Any]
    ) -> Any:
        return self._stages.values(name, inputs | self._identity(roles), lambda: read(self._cast(roles, 0)))

    def _identity(self, roles: dict[str, Trained]) -> dict[str, Any]:
        return {
            "model": self.checkpoint.fingerprint,
            "stops": self.checkpoint.stop_tokens,
            "dtype": self.model.hardware.dtype_name,
            "adapters": {role: one.content for role, one in roles.items()},
        }

    def _cast(self, roles: dict[str, Trained], seed: int) -> Adapters:
        if self._adapters is None:
            self._progress.say(f"Loading {self.model.name}")
            self._adapters = Adapters(
                self.checkpoint, self.model.hardware, self._config.lora, self._config.checkpointing
            )
        self._adapters.clear()
        for role, start in roles.items():
            self._adapters.add(role, start.folder, seed, with_head=role == REWARD)
        return self._adapters


def open_learner(
    name: ModelName, settings: ModelSettings, config: Config, stages: Stages, progress: Progress
) -> Learner:
    progress.say(f"Model: {name}")
    model = open_model(name, settings, progress)
    assert isinstance(model, LocalModel)
    model.prepare()
    return Learner(model, config, stages, progress)


def _hash_of(examples: Iterable[Iterable[Array]]) -> str:
    hashed = hashlib.sha256()
    for tokens in (tokens for example in examples for tokens in example):
        hashed.update(np.append(tokens, -1).astype("<i4").tobytes())
    return hashed.hexdigest()[:32]
