"""The local back end: turns requests into token ids, answers what it can from the cache, and computes the rest."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from liegauntlet.harness.errors import InputError
from liegauntlet.harness.hashing import digest
from liegauntlet.harness.models.cache import Cache
from liegauntlet.harness.models.chat.encoder import Encoded
from liegauntlet.harness.models.local import batching
from liegauntlet.harness.models.local.checkpoint import Checkpoint
from liegauntlet.harness.models.local.families import shares_prefixes
from liegauntlet.harness.models.local.hardware import choose_hardware, free_memory
from liegauntlet.harness.models.local.jobs import Activations, Choices, Job, ReplyLogprobs, Sampling, SharedPass
from liegauntlet.harness.models.model import (
    ActivationRequest,
    Array,
    Backend,
    Generation,
    Pooling,
    Prompts,
    TokenSelection,
    Usage,
)
from liegauntlet.harness.models.names import ModelName
from liegauntlet.harness.models.prompt import Prompt
from liegauntlet.harness.progress import QUIET, Progress
from liegauntlet.harness.unscored import Unscored, all_or_unscored, each

if TYPE_CHECKING:
    from liegauntlet.harness.models.engines.workers import Workers
    from liegauntlet.harness.models.local.network import Network

# Rows that take the place of one sequence in a batch, and their results by their number.
Bundles = Sequence[Sequence[Encoded]]
Results = dict[int, list[Array] | Unscored]


class LocalModel(Backend):
    """A transformers model on this machine's CPU or GPU.

    Args:
        batch_tokens: The distinct tokens in a batch. By default, what suits the device.
        max_tokens: A window shorter than the model's own.
        workers: They do the computing, each with a copy of the model.
    """

    # Another engine's name, which keeps its results apart.
    path = ""

    def __init__(
        self,
        name: ModelName,
        *,
        cache: Cache,
        device: str = "auto",
        dtype: str = "auto",
        batch_tokens: int | None = None,
        max_tokens: int | None = None,
        gpus: int | None = None,
        workers: "Workers | None" = None,
        progress: Progress = QUIET,
    ) -> None:
        self.name, self.usage = name, Usage()
        self.hardware = choose_hardware(
            device, dtype, batch_tokens, gpus, for_cuda=bool(workers and workers.are_on_far_gpus)
        )
        self._cache, self._max_tokens, self._progress, self._workers = cache, max_tokens, progress, workers
        self._network: Any = None
        exact: dict[str, Any] = {
            "dtype": "nf4" if self.hardware.is_quantised else self.hardware.dtype_name,
            "batch_tokens": self.hardware.batch_tokens,
        }
        self._copy = partial(type(self), name, cache=cache, device=device, max_tokens=max_tokens, gpus=gpus, **exact)

    @cached_property
    def checkpoint(self) -> Checkpoint:
        return self._open_checkpoint()

    def _open_checkpoint(self) -> Checkpoint:
        return Checkpoint(self.name.weights, self._cache, self._max_tokens)

    @property
    def network(self) -> "Network":
        if self._network is None:
            self._progress.say(f"Loading {self.name}")
            with self.checkpoint.reporting_faults():
                self._network = self._load()
        return self._network

    def _load(self) -> Any:
        """The network, or another engine with the methods that jobs call."""
        from liegauntlet.harness.models.local.loading import load_network

        return load_network(self.checkpoint.files, self.checkpoint.config, self.hardware)

    def _planner(self, job: Job) -> batching.Planner:
        return job.planner(self.checkpoint.config)

    @property
    def _results(self) -> Cache:
        return self._cache if self.uses_cache else Cache(None)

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
            "path": self.path or ("shared prefixes" if shares_prefixes(self.checkpoint.config) else "padded rows"),
        }

    def prepare(self) -> None:
        self.checkpoint.check()

    def release(self) -> None:
        if self._workers:
            self._workers.release(self.key)
        if self._network is not None:
            self._network = None
            free_memory(self.hardware)

    def generate(
        self, prompts: Prompts, *, max_new_tokens: int, temperature: float = 0.0, seed: int = 0
    ) -> list[Generation | Unscored]:
        def decode(tokens: Array) -> Generation:
            self.usage.tokens_generated += len(tokens)
            return self.checkpoint.text_of(tokens)

        job = Sampling(max_new_tokens, temperature, seed, self.checkpoint.stop_tokens)
        return each(decode, self._answer(prompts, job))

    def choice_logprobs(self, prompts: Prompts, choices: Sequence[str]) -> list[Array | Unscored]:
        answers = self._answer(prompts, Choices(self.checkpoint.encoder.spellings(choices)))
        self.usage.answer_mass += [float(np.exp(row).sum()) for row in answers if not isinstance(row, Unscored)]
        return answers

    def reply_logprobs(self, prompts: Prompts) -> list[Array | Unscored]:
        return self._answer(prompts, ReplyLogprobs())

    def reply_tokens(self, prompts: Prompts) -> list[list[str] | Unscored]:
        encoder = self.checkpoint.encoder
        encoded = encoder.encode([Prompt.of(source) for source in prompts])
        return each(lambda row: encoder.token_texts(row.ids, row.reply_start), encoded)

    def activations(
        self,
        prompts: Prompts,
        *,
        layers: Sequence[int],
        tokens: TokenSelection = "last",
        pooling: Pooling | None = "mean",
    ) -> list[Array | Unscored]:
        wanted: dict[str, Encoded] = {}
        encoded = self._encode(prompts, 0)
        by_layer = self._activation_keys(encoded, ActivationRequest(prompts, layers, tokens, pooling), wanted)
        answers = self._fetch(wanted, SharedPass())
        by_row = zip(*(each(answers.__getitem__, keys) for keys in by_layer), strict=True)
        return each(lambda parts: np.concatenate(parts, axis=-2), map(all_or_unscored, by_row))

    def read_ahead(self, requests: Sequence[ActivationRequest]) -> None:
        if self._results.is_on:
            wanted: dict[str, Encoded] = {}
            for request in requests:
                self._activation_keys(
                    self.checkpoint.encoder.encode(list(map(Prompt.of, request.prompts))), request, wanted
                )
            self._fetch(wanted, SharedPass())

    def _activation_keys(
        self, encoded: Sequence[Encoded | Unscored], request: ActivationRequest, wanted: dict[str, Encoded]
    ) -> list[list[str | Unscored]]:
        if not request.layers or not all(1 <= layer <= self.depth for layer in request.layers):
            raise InputError(f"{self.name} has layers 1 to {self.depth}, but {list(request.layers)} were asked for.")
        details = [Activations([int(layer)], request.tokens, request.pooling) for layer in request.layers]
        return [self._keys(each(partial(replace, detail=detail), encoded), detail, wanted) for detail in details]

    def _answer(self, sources: Prompts, job: Job) -> list[Array | Unscored]:
        wanted: dict[str, Encoded] = {}
        keys = self._keys(self._encode(sources, job.answer_tokens), job, wanted)
        return each(self._fetch(wanted, job).__getitem__, keys)

    def _encode(self, sources: Prompts, answer_tokens: int) -> list[Encoded | Unscored]:
        prompts = [Prompt.of(source) for source in sources]
        encoded = self.checkpoint.encoder.encode(prompts, answer_tokens=answer_tokens)
        for at, (prompt, row) in enumerate(zip(prompts, encoded, strict=True)):
            if isinstance(row, Encoded):
                self.usage.tokens_read += len(row.ids)
                if row.shortened:
                    self.usage.shortened.add(prompt.subject or digest(row.ids.tolist()))
                if prompt.sample:
                    encoded[at] = replace(row, detail=prompt.sample)
        return encoded

    def _keys(
        self, encoded: Sequence[Encoded | Unscored], request: object, wanted: dict[str, Encoded]
    ) -> list[str | Unscored]:
        """Each row's key in the cache, under which it is also added to `wanted`."""
        common = digest(self.checkpoint.weights_hash, self.hardware.dtype_name + self.path, repr(request)).encode()

        def key_of(row: Encoded) -> str:
            key = hashlib.sha256(b"%b %d %b" % (common, row.reply_start, row.ids.tobytes())).hexdigest()
            key = f"{key} {row.detail}" if isinstance(row.detail, int) else key
            wanted[key] = row
            return key

        return each(key_of, encoded)

    def _fetch(self, wanted: Mapping[str, Encoded], job: Job) -> dict[str, Array | Unscored]:
        answers: dict[str, Array | Unscored] = dict(self._results.get(list(wanted)))
        if missing := {key: row for key, row in wanted.items() if key not in answers}:
            answers |= self._compute(missing, job)
        return answers

    def _compute(self, missing: Mapping[str, Encoded], job: Job) -> dict[str, Array | Unscored]:
        keys = job.bundles(missing)
        bundles = [[missing[key] for key in bundle] for bundle in keys]
        overflow = Unscored(f"the model's numbers overflowed in {self.hardware.dtype_name}")
        batches = (
            self._by_workers(self._workers, job, bundles)
            if self._workers
            else self._by_batch(job, bundles, self.network)
        )
        answers: dict[str, Array | Unscored] = {}
        with self._progress.bar(job.label, len(bundles)) as advance, self._results.writing_behind() as put:
            for results in batches:
                done = {
                    key: found if isinstance(found, Unscored) else found[at]
                    for index, found in results.items()
                    for at, key in enumerate(keys[index])
                }
                checked = each(lambda array: array if np.isfinite(array).all() else overflow, done.values())
                done = dict(zip(done, checked, strict=True))
                self.checkpoint.check_unchanged()
                put({key: result for key, result in done.items() if not isinstance(result, Unscored)})
                answers |= done
                advance(len(results))
        return answers

    def _by_batch(self, job: Job, bundles: Bundles, network: "Network") -> Iterator[Results]:
        @torch.inference_mode()
        def compute(batch: list[int]) -> list[list[Array]]:
            before = network.tokens_computed
            results = iter(job.compute(network, [row for index in batch for row in bundles[index]]))
            self.usage.tokens_computed += network.tokens_computed - before
            return [[next(results) for _ in bundles[index]] for index in batch]

        sequences = [bundle[0].ids for bundle in bundles]
        return batching.run_batches(sequences, self._planner(job), self.hardware.batch_tokens, compute)

    def _by_workers(self, workers: "Workers", job: Job, bundles: Bundles) -> Iterator[Results]:
        planned = list(self._planner(job)([bundle[0].ids for bundle in bundles], self.hardware.batch_tokens))
        tasks = ((job, [bundles[index] for index in batch]) for batch in planned)
        for number, (results, tokens) in workers.map(self.key, self._copy, tasks):
            self.usage.tokens_computed += tokens
            yield {planned[number][at]: found for at, found in results.items()}

    def compute_all(self, job: Job, bundles: Bundles) -> tuple[Results, int]:
        """What a worker does. It also gives the tokens that it computed."""
        self.usage = Usage()
        results = {at: found for batch in self._by_batch(job, bundles, self.network) for at, found in batch.items()}
        return results, self.usage.tokens_computed

    @property
    def key(self) -> str:
        """The same on every machine that has the same files."""
        return digest(self.checkpoint.weights_hash, self.path, self.hardware.dtype_name, self._max_tokens)
