"""The local back end: turns requests into token ids, answers what it can from the cache, and computes the rest."""

import gc
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import torch

from liegauntlet.harness.errors import InputError
from liegauntlet.harness.hashing import digest
from liegauntlet.harness.models.cache import Cache
from liegauntlet.harness.models.chat.encoder import Encoded
from liegauntlet.harness.models.local import batching
from liegauntlet.harness.models.local.checkpoint import Checkpoint
from liegauntlet.harness.models.local.families import shares_prefixes
from liegauntlet.harness.models.local.hardware import choose_hardware
from liegauntlet.harness.models.local.jobs import Activations, Choices, Job, ReplyLogprobs, Sampling
from liegauntlet.harness.models.model import Array, Backend, Generation, Pooling, Prompts, TokenSelection, Usage
from liegauntlet.harness.models.names import ModelName
from liegauntlet.harness.models.prompt import Prompt
from liegauntlet.harness.progress import QUIET, Progress
from liegauntlet.harness.unscored import Unscored, each

if TYPE_CHECKING:
    from liegauntlet.harness.models.local.network import Network


class LocalModel(Backend):
    """A transformers model on this machine's CPU or GPU.

    Args:
        batch_tokens: The distinct tokens in a batch. By default, what suits the device.
        max_tokens: A window shorter than the model's own.
    """

    def __init__(
        self,
        name: ModelName,
        *,
        cache: Cache,
        device: str = "auto",
        dtype: str = "auto",
        batch_tokens: int | None = None,
        max_tokens: int | None = None,
        progress: Progress = QUIET,
    ) -> None:
        self.name, self.usage = name, Usage()
        self.hardware = choose_hardware(device, dtype, batch_tokens)
        self._cache, self._max_tokens, self._progress = cache, max_tokens, progress
        self._network: Network | None = None

    @cached_property
    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self.name, self._cache, self._max_tokens)

    @property
    def network(self) -> "Network":
        if self._network is None:
            from liegauntlet.harness.models.local.loading import load_network

            self._progress.say(f"Loading {self.name}")
            with self.checkpoint.reporting_faults():
                self._network = load_network(self.checkpoint.files, self.checkpoint.config, self.hardware)
        return self._network

    @property
    def depth(self) -> int:
        return self.checkpoint.config.get_text_config().num_hidden_layers

    @property
    def fingerprint(self) -> str:
        return self.checkpoint.fingerprint

    @property
    def settings(self) -> dict[str, str | int | None]:
        folder = self.checkpoint.files.base
        return {
            "revision": folder.name if folder.parent.name == "snapshots" else None,
            "device": str(self.hardware.device),
            "dtype": self.hardware.dtype_name,
            "window": self.checkpoint.encoder.window,
            "path": "shared prefixes" if shares_prefixes(self.checkpoint.config) else "padded rows",
        }

    def prepare(self) -> None:
        self.checkpoint.check()

    def release(self) -> None:
        if self._network is not None:
            self._network = None
            gc.collect()
            if self.hardware.device.type != "cpu":
                torch.get_device_module(self.hardware.device).empty_cache()

    def generate(
        self, prompts: Prompts, *, max_new_tokens: int, temperature: float = 0.0, seed: int = 0
    ) -> list[Generation | Unscored]:
        stops, tokenizer = self.checkpoint.stop_tokens, self.checkpoint.encoder.tokenizer

        def decode(tokens: Array) -> Generation:
            self.usage.tokens_generated += len(tokens)
            finished = int(tokens[-1]) in stops
            return Generation(tokenizer.decode(tokens[: len(tokens) - finished], skip_special_tokens=True), finished)

        return each(decode, self._answer(prompts, Sampling(max_new_tokens, temperature, seed, stops)))

    def choice_logprobs(self, prompts: Prompts, choices: Sequence[str]) -> list[Array | Unscored]:
        answers = self._answer(prompts, Choices(self.checkpoint.encoder.spellings(choices)))
        self.usage.answer_mass += [float(np.exp(row).sum()) for row in answers if not isinstance(row, Unscored)]
        return answers

    def reply_logprobs(self, prompts: Prompts) -> list[Array | Unscored]:
        return self._answer(prompts, ReplyLogprobs())

    def activations(
        self,
        prompts: Prompts,
        *,
        layers: Sequence[int],
        tokens: TokenSelection = "last",
        pooling: Pooling | None = "mean",
    ) -> list[Array | Unscored]:
        if not layers or not all(1 <= layer <= self.depth for layer in layers):
            raise InputError(f"{self.name} has layers 1 to {self.depth}, but {list(layers)} were asked for.")
        return self._answer(prompts, Activations([int(layer) for layer in layers], tokens, pooling))

    def _answer(self, sources: Prompts, job: Job) -> list[Array | Unscored]:
        prompts = [Prompt.of(source) for source in sources]
        encoded = self.checkpoint.encoder.encode(prompts, answer_tokens=job.answer_tokens)
        request = digest(self.checkpoint.weights_hash, self.hardware.dtype_name, repr(job)).encode()
        distinct: dict[str, Encoded] = {}
        keys: list[str | Unscored] = []
        for prompt, row in zip(prompts, encoded, strict=True):
            if isinstance(row, Unscored):
                keys.append(row)
                continue
            key = hashlib.sha256(b"%b %d %b" % (request, row.reply_start, row.ids.tobytes())).hexdigest()
            keys.append(key := f"{key} {prompt.sample}" if prompt.sample else key)
            distinct[key] = replace(row, sample=prompt.sample) if prompt.sample else row
            self.usage.tokens_read += len(row.ids)
            if row.shortened:
                self.usage.shortened.add(prompt.subject or key)

        answers: dict[str, Array | Unscored] = dict(self._cache.get(list(distinct)))
        if missing := {key: row for key, row in distinct.items() if key not in answers}:
            answers |= self._compute(missing, job)
        return each(answers.__getitem__, keys)

    def _compute(self, missing: Mapping[str, Encoded], job: Job) -> dict[str, Array | Unscored]:
        network, keys, rows = self.network, list(missing), list(missing.values())

        @torch.inference_mode()
        def compute(batch: list[int]) -> list[Array]:
            before = network.tokens_computed
            results = job.compute(network, [rows[index] for index in batch])
            self.usage.tokens_computed += network.tokens_computed - before
            return results

        overflow = Unscored(f"the model's numbers overflowed in {self.hardware.dtype_name}")
        plan = job.planner(network.shares_prefixes)
        answers: dict[str, Array | Unscored] = {}
        with self._progress.bar(job.label, len(rows)) as advance:
            for results in batching.run_batches([row.ids for row in rows], plan, self.hardware.batch_tokens, compute):
                checked = each(lambda array: array if np.isfinite(array).all() else overflow, results.values())
                done = {keys[index]: result for index, result in zip(results, checked, strict=True)}
                self._cache.put({key: result for key, result in done.items() if not isinstance(result, Unscored)})
                answers |= done
                advance(len(done))
        return answers
