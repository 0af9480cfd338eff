"""The `nnsight:` and `ndif:` back ends. Several padded batches make one job, and only what is read comes back."""

import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from copy import deepcopy
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import nnsight
import numpy as np
import torch
from torch import Tensor

from liegauntlet.harness.errors import InputError, first_line
from liegauntlet.harness.models.engines import traces
from liegauntlet.harness.models.local.backend import LocalModel
from liegauntlet.harness.models.local.batching import Planner, padded_batches, padded_on_the_right, row_batches
from liegauntlet.harness.models.local.checkpoint import Checkpoint
from liegauntlet.harness.models.local.files import hub_name_of
from liegauntlet.harness.models.local.generation import up_to_stop
from liegauntlet.harness.models.local.jobs import Job, Sampling
from liegauntlet.harness.models.local.loading import load_whole
from liegauntlet.harness.models.local.network import decoder_blocks
from liegauntlet.harness.models.local.prefix_tree import Pooled, Read
from liegauntlet.harness.models.model import Array

# Each job waits in the server's queue.
_BATCHES_A_JOB = 8
# A job that fails is lost whole, so one that generates is kept to a few minutes.
_STEPS_A_JOB, _ROWS_A_STEP = 2048, 8


class NnsightEngine:
    """`remote` is nnsight's own argument."""

    def __init__(self, model: Any, budget: int, remote: bool | str) -> None:
        self._model, self._budget, self._remote, self.tokens_computed = model, budget, remote, 0
        self._path = decoder_blocks(model._module)[0].split(".")

    def pooled_states(self, reads: Sequence[Read], wanted: Sequence[Pooled]) -> list[Tensor]:
        batches = self._batches([read.ids for read in reads])
        plans: list[dict[int, list[Any]]] = [{} for _ in batches]
        place = {
            index: (plan, row)
            for plan, (indexes, _) in zip(plans, batches, strict=True)
            for row, index in enumerate(indexes)
        }
        for at, one in sorted(enumerate(wanted), key=lambda item: item[1].layer):
            (plan, row), end = place[one.read], len(reads[one.read].ids)
            plan.setdefault(one.layer, []).append((at, row, end - one.length, end, one.pooling))
        work = [(inputs, plan) for (_, inputs), plan in zip(batches, plans, strict=True)]
        return self._job(traces.states, len(wanted), self._path, work)

    def logprobs(self, reads: Sequence[Read], targets: Sequence[Array]) -> list[Tensor]:
        head, work = self._model._module.get_output_embeddings(), []
        for indexes, inputs in self._batches([read.ids for read in reads]):
            positions = [reads[at].positions + row * inputs["input_ids"].shape[1] for row, at in enumerate(indexes)]
            distinct, inverse = map(torch.as_tensor, np.unique(np.concatenate(positions), return_inverse=True))
            tokens = torch.as_tensor(np.concatenate([targets[at] for at in indexes]), dtype=torch.long)
            work.append((inputs, distinct, inverse, tokens, indexes, list(map(len, positions))))
        return self._job(traces.logprobs, len(reads), isinstance(head, torch.nn.Linear) and head.bias is None, work)

    def generate(
        self,
        prompts: Sequence[Array],
        seeds: Sequence[int],
        stop_tokens: Sequence[int],
        max_new_tokens: int,
        temperature: float,
    ) -> list[Array]:
        """A server has one random stream, so sampled rows go one by one, each with its seed."""
        sampling = {"temperature": temperature, "top_k": 0, "top_p": 1.0, "min_p": None} if temperature else {}
        options = sampling | {
            "do_sample": bool(temperature),
            "repetition_penalty": 1.0,
            "max_new_tokens": max_new_tokens,
            "eos_token_id": list(stop_tokens) or None,
            "pad_token_id": next(iter(stop_tokens), 0),
        }
        planned = padded_batches(prompts, self._budget)
        work = []
        for indexes in ([at] for at in chain(*planned)) if temperature else planned:
            rows = [torch.as_tensor(prompts[at], dtype=torch.long) for at in indexes]
            pad = partial(torch.nn.utils.rnn.pad_sequence, batch_first=True, padding_side="left")
            inputs = {"input_ids": pad(rows), "attention_mask": pad(list(map(torch.ones_like, rows)))}
            self.tokens_computed += inputs["input_ids"].numel()
            work.append((inputs, seeds[indexes[0]] % 2**63, indexes))
        return [
            up_to_stop(reply.numpy(), stop_tokens) for reply in self._job(traces.replies, len(prompts), options, work)
        ]

    def _batches(self, sequences: Sequence[Array]) -> list[tuple[list[int], dict[str, Tensor]]]:
        """Padding comes after everything that is read, so it reaches nothing."""
        batches = []
        for indexes in padded_batches(sequences, self._budget):
            ids = torch.as_tensor(padded_on_the_right([sequences[at] for at in indexes]), dtype=torch.long)
            self.tokens_computed += ids.numel()
            batches.append((indexes, {"input_ids": ids, "attention_mask": torch.ones_like(ids)}))
        return batches

    def _job(self, trace: Callable[..., dict[int, Tensor]], count: int, *arguments: Any) -> list[Tensor]:
        try:
            with redirect_stdout(sys.stderr):
                found = trace(self._model, self._remote, *arguments)
        except Exception as error:  # The server, its socket, its store and the hub each have errors of their own.
            if not self._remote:
                raise
            lines = str(error).strip().splitlines()
            cause = (lines[-1] if lines else first_line(error)).replace(nnsight.CONFIG.API.APIKEY or "\0", "[key]")
            if "out of memory" in str(error):
                self._budget = max(self._budget // 2, 1)
                raise MemoryError from None
            raise InputError(f"NDIF failed: {cause[:300]} Finished results are kept.") from None
        return [found[at] for at in range(count)]


class NnsightModel(LocalModel):
    """Our own loaded model, read through nnsight."""

    path = "nnsight"

    def _load(self) -> Any:
        module = load_whole(self.checkpoint.files, self.hardware)
        model = nnsight.TransformersModel(module, task="text-generation", tokenizer=self._tokenizer())
        return NnsightEngine(model, self.hardware.batch_tokens, remote=False)

    def _planner(self, job: Job) -> Planner:
        if isinstance(job, Sampling):
            steps = job.max_new_tokens
            return partial(row_batches, rows=max(_STEPS_A_JOB // steps, 1) * (1 if job.temperature else _ROWS_A_STEP))
        return lambda sequences, budget: padded_batches(sequences, budget * _BATCHES_A_JOB)

    def _tokenizer(self) -> Any:
        """nnsight changes the padding of the one that it is given."""
        return deepcopy(self.checkpoint.encoder.tokenizer)


class NdifModel(NnsightModel):
    """Only the configuration and the tokenizer are downloaded."""

    path = "ndif"
    remote: bool | str = True

    def _open_checkpoint(self) -> Checkpoint:
        return Checkpoint(self.name.weights, self._cache, self._max_tokens, with_weights=False)

    @property
    def settings(self) -> dict[str, str | int | None]:
        return super().settings | {"device": nnsight.CONFIG.API.HOST}

    def prepare(self) -> None:
        files = self.checkpoint.files
        if self.remote is True and not all(map(hub_name_of, filter(None, (files.base, files.adapter)))):
            raise InputError(f"NDIF runs models and adapters from the hub, and {self.name} names a folder.")
        if files.adapter and "@" in (self.name.lora or self.name.model) and not Path(self.name.lora or "@").is_dir():
            raise InputError(f"NDIF cannot be given an adapter's revision, as in {self.name}.")
        self._progress.say(f"Transcripts go to {nnsight.CONFIG.API.HOST}")

    def _load(self) -> Any:
        base, adapter = (
            folder and (hub_name_of(folder) or str(folder))
            for folder in (self.checkpoint.files.base, self.checkpoint.files.adapter)
        )
        revision = self.checkpoint.files.revision
        options = {
            "task": "text-generation",
            "tokenizer": self._tokenizer(),
            "dtype": self.hardware.dtype,
            "use_kernels": False,
        }
        model = nnsight.TransformersModel(base, revision=revision, peft=adapter, **options)
        return NnsightEngine(model, self.hardware.batch_tokens, self.remote)
