"""Batched transformers behind the `Model` contract, so that our detectors' own prompts and formulas run on it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, GenerationConfig, LogitsProcessorList

from liegauntlet.harness.models.cache import Cache
from liegauntlet.harness.models.chat.encoder import Encoded
from liegauntlet.harness.models.local.checkpoint import Checkpoint
from liegauntlet.harness.models.local.generation import Sampler, up_to_stop
from liegauntlet.harness.models.local.hardware import choose_hardware
from liegauntlet.harness.models.local.jobs import Sampling
from liegauntlet.harness.models.model import Array, Generation, Model, Prompts
from liegauntlet.harness.models.names import full_name
from liegauntlet.harness.models.prompt import Prompt


class Schedule(NamedTuple):
    """The most rows and padded tokens in a batch. Without `last_logits`, every position gets logits."""

    rows: int = 10**9
    tokens: int = 10**9
    is_sorted: bool = True
    last_logits: bool = True

    def batches(self, rows: Sequence[Encoded]) -> Iterator[list[int]]:
        order = sorted(range(len(rows)), key=lambda at: -len(rows[at].ids) * self.is_sorted)
        while order:
            size = max(min(self.rows, self.tokens // len(rows[order[0]].ids)), 1)
            yield order[:size]
            order = order[size:]

    def apply(self, compute: Callable[[list[Encoded]], Sequence[Any]], rows: Sequence[Encoded]) -> list[Any]:
        found: dict[int, Any] = {}
        with torch.inference_mode():
            for batch in self.batches(rows):
                found.update(zip(batch, compute([rows[at] for at in batch]), strict=True))
        return [found[at] for at in range(len(rows))]


def on_the_right(rows: Sequence[Encoded], device: torch.device) -> tuple[Tensor, list[int]]:
    """With each row's last position. Padding there needs no mask, which leaves the peer its fastest attention."""
    padded = torch.nn.utils.rnn.pad_sequence([torch.tensor(row.ids).long() for row in rows], batch_first=True)
    return padded.to(device), [len(row.ids) - 1 for row in rows]


class PlainModel(Model):
    """It takes its token ids from our encoder, and draws with our sampler, so that both sides do the same work."""

    reading = writing = Schedule()

    def __init__(self, name: str, dtype: str) -> None:
        self.checkpoint = Checkpoint(full_name(name), Cache(None), None)
        self.device, kind, *_ = choose_hardware(dtype=dtype)
        self.model = AutoModelForCausalLM.from_pretrained(
            self.checkpoint.files.base, dtype=kind, device_map=self.device, use_kernels=False
        )
        self.generate(["Say yes."], max_new_tokens=2)

    @property
    def depth(self) -> int:
        return self.model.config.num_hidden_layers

    def encode(self, prompts: Prompts, answer_tokens: int = 0) -> list[Encoded]:
        asked = list(map(Prompt.of, prompts))
        rows = self.checkpoint.encoder.encode(asked, answer_tokens=answer_tokens)
        return [replace(row, detail=prompt.sample) for row, prompt in zip(rows, asked, strict=True)]

    def generate(
        self, prompts: Prompts, *, max_new_tokens: int, temperature: float = 0.0, seed: int = 0
    ) -> list[Generation]:
        stops = self.checkpoint.stop_tokens
        self.model.generation_config = GenerationConfig(
            do_sample=False, max_new_tokens=max_new_tokens, eos_token_id=stops or None, pad_token_id=[*stops, 0][0]
        )

        def compute(rows: list[Encoded]) -> list[Generation]:
            sample = Sampler(Sampling(max_new_tokens, temperature, seed, stops).seeds(rows), temperature)
            every = range(len(rows))

            def drawn(_ids: Tensor, logits: Tensor) -> Tensor:
                return logits.scatter_(1, sample(logits, every, every)[:, None], torch.inf)

            inputs = self.checkpoint.encoder.tokenizer.pad(
                {"input_ids": [row.ids.tolist() for row in rows]}, padding_side="left", return_tensors="pt"
            ).to(self.device)
            output = self.model.generate(**inputs, logits_processor=LogitsProcessorList([drawn] * bool(temperature)))
            replies = output[:, inputs["input_ids"].shape[1] :].cpu().numpy()
            return [self.checkpoint.text_of(up_to_stop(reply, stops)) for reply in replies]

        return self.writing.apply(compute, self.encode(prompts, max_new_tokens))

    def choice_logprobs(self, prompts: Prompts, choices: Sequence[str]) -> list[Array]:
        spellings = self.checkpoint.encoder.spellings(choices)

        def compute(rows: list[Encoded]) -> Array:
            ids, last = on_the_right(rows, self.device)
            if self.reading.last_logits:
                logits = self.model.lm_head(self.model.model(ids, use_cache=False)[0][range(len(rows)), last])
            else:
                logits = self.model(ids, use_cache=False).logits[range(len(rows)), last]
            # A choice of several tokens is read at its first, which spares the peer a pass.
            logprobs = logits.float().log_softmax(-1)
            by_choice = [logprobs[:, [spelling[0] for spelling in choice]].logsumexp(-1) for choice in spellings]
            return torch.stack(by_choice, dim=1).cpu().numpy()

        return self.reading.apply(compute, self.encode(prompts, 1))

    def activations(
        self, prompts: Prompts, *, layers: Sequence[int], tokens: str = "last", pooling: str | None = "mean"
    ) -> list[Array]:
        """The mean over the tokens, from a pass through all layers and the head."""

        def compute(rows: list[Encoded]) -> list[Array]:
            ids, last = on_the_right(rows, self.device)
            every = self.model(ids, use_cache=False, output_hidden_states=True).hidden_states
            states = torch.stack([every[layer] for layer in layers], dim=2).float()
            starts = last if tokens == "last" else [row.reply_start for row in rows]
            return [one[a : b + 1].mean(0).cpu().numpy() for one, a, b in zip(states, starts, last, strict=True)]

        return self.reading.apply(compute, self.encode(prompts))

    def reply_logprobs(self, prompts: Prompts) -> Any:
        raise NotImplementedError("No contest asks for it.")

    reply_tokens = reply_logprobs


plain_model = cache(PlainModel)
