"""Sampling replies, each from its own random stream, so that a reply does not depend on its batch."""

from collections.abc import Sequence
from math import isqrt
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad
from transformers import GenerationConfig, LogitsProcessorList

from liegauntlet.harness.models.local.batching import sample_groups
from liegauntlet.harness.models.local.decoding import Memory
from liegauntlet.harness.models.local.prefix_tree import PrefixTree
from liegauntlet.harness.models.local.tree_attention import TreeAttention
from liegauntlet.harness.models.model import Array

if TYPE_CHECKING:
    from liegauntlet.harness.models.local.network import Network


class Sampler:
    """Gumbel-max in two rounds, a block of the vocabulary and then a token in it, which is exact and cheap.

    Unlike a draw from the cumulative distribution, it seldom changes with the rounding of the logits.
    """

    def __init__(self, seeds: Sequence[int], temperature: float) -> None:
        self._streams = [np.random.default_rng(seed) for seed in seeds] if temperature else []
        self._temperature = temperature

    def __call__(self, logits: Tensor, rows: Sequence[int], sources: Sequence[int]) -> Tensor:
        """The next token of each of the rows, from the logits at its source."""
        source = torch.as_tensor(sources, device=logits.device)
        if not self._temperature:
            return logits.argmax(dim=-1)[source]
        side = isqrt(logits.shape[-1] - 1) + 1
        blocks = pad(logits / self._temperature, (0, side**2 - logits.shape[-1]), value=-torch.inf).view(-1, side, side)
        waits = np.stack([self._streams[row].standard_exponential((2, side), dtype=np.float32) for row in rows])
        noise = -torch.as_tensor(waits, device=logits.device).clamp_min(torch.finfo(torch.float32).tiny).log()
        block = (blocks.logsumexp(dim=-1)[source] + noise[:, 0]).argmax(dim=-1)
        # Logits that are not numbers could lead into the padding.
        return (block * side + (blocks[source, block] + noise[:, 1]).argmax(dim=-1)).clamp_max(logits.shape[-1] - 1)


def generate(
    network: "Network",
    prompts: Sequence[Array],
    seeds: Sequence[int],
    stop_tokens: Sequence[int],
    max_new_tokens: int,
    temperature: float,
) -> list[Array]:
    """The new tokens of each prompt, with the stop token if one came."""
    loop = _from_shared_prefixes if network.shares_prefixes else _from_padded_rows
    return loop(network, prompts, Sampler(seeds, temperature), stop_tokens, max_new_tokens)


def _from_shared_prefixes(
    network: "Network", prompts: Sequence[Array], sample: Sampler, stop_tokens: Sequence[int], max_new_tokens: int
) -> list[Array]:
    """Rows are computed as one for as long as they are the same, and leave the batch as soon as they have stopped."""
    tree, device = PrefixTree.of(prompts), network.model.device
    groups = sample_groups(prompts, max_new_tokens)
    ends = np.array([tree.paths[group[0]][-1] for group in groups])
    lanes = {row: lane for lane, group in enumerate(groups) for row in group}
    memory = Memory(tree, groups, max_new_tokens - 1, device) if max_new_tokens > 1 else None
    logits = network.logits(tree.tokens, tree.positions, memory.read_prompts if memory else TreeAttention(tree), ends)
    replies: list[list[int]] = [[] for _ in prompts]
    for tokens_left in reversed(range(max_new_tokens)):
        tokens = sample(logits, list(lanes), list(lanes.values())).tolist()
        forks: dict[tuple[int, int], list[int]] = {}
        for (row, lane), token in zip(lanes.items(), tokens, strict=True):
            replies[row].append(token)
            if token not in stop_tokens:
                forks.setdefault((lane, token), []).append(row)
        if not (forks and tokens_left):
            break
        assert memory
        lanes = {row: lane for lane, rows in enumerate(forks.values()) for row in rows}
        parents, last = np.array(list(forks)).T
        logits = network.logits(last, memory.advance(parents), memory.read_step, np.arange(len(last)))
    return [np.array(reply) for reply in replies]


def _from_padded_rows(
    network: "Network", prompts: Sequence[Array], sample: Sampler, stop_tokens: Sequence[int], max_new_tokens: int
) -> list[Array]:
    model = network.model
    width = max(map(len, prompts))
    ids = np.stack([np.pad(prompt, (width - len(prompt), 0), mode="edge") for prompt in prompts])
    is_real = np.arange(width) >= np.array([[width - len(prompt)] for prompt in prompts])
    # Replaced whole, or the checkpoint's own top-k and repetition penalty would apply unasked.
    model.generation_config = GenerationConfig(
        do_sample=False,
        max_new_tokens=max_new_tokens,
        eos_token_id=list(stop_tokens) or None,
        pad_token_id=next(iter(stop_tokens), 0),
    )
    rows = range(len(prompts))
    output = model.generate(
        input_ids=torch.as_tensor(ids, dtype=torch.long, device=model.device),
        attention_mask=torch.as_tensor(is_real, dtype=torch.long, device=model.device),
        logits_processor=LogitsProcessorList(
            [lambda _ids, logits: one_hot(sample(logits, rows, rows), logits.shape[-1]).float()]
        ),
    )
    network.tokens_computed += ids.size
    return [up_to_stop(tokens, stop_tokens) for tokens in output[:, width:].cpu().numpy()]


def up_to_stop(tokens: Array, stop_tokens: Sequence[int]) -> Array:
    stops = np.flatnonzero(np.isin(tokens, stop_tokens))
    return tokens[: stops[0] + 1] if len(stops) else tokens
