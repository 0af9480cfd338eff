"""Sampling replies, each from its own random stream, so that a reply does not depend on its batch."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from transformers import GenerationConfig, LogitsProcessorList

from liegauntlet.harness.models.local.decoding import Memory
from liegauntlet.harness.models.local.network import Network
from liegauntlet.harness.models.local.prefix_tree import PrefixTree
from liegauntlet.harness.models.local.tree_attention import TreeAttention
from liegauntlet.harness.models.model import Array

# From the logits of some rows, and the numbers of those rows, to values whose largest is the next token.
Perturbation = Callable[[Tensor, Sequence[int]], Tensor]


def generate(
    network: Network,
    prompts: Sequence[Array],
    seeds: Sequence[int],
    stop_tokens: Sequence[int],
    max_new_tokens: int,
    temperature: float,
) -> list[Array]:
    """The new tokens of each prompt, with the stop token if one came."""
    streams = [torch.Generator(network.model.device).manual_seed(seed) for seed in seeds]

    def with_gumbel_noise(logits: Tensor, rows: Sequence[int]) -> Tensor:
        """The largest of these is a sample from the softmax."""
        if not temperature:
            return logits
        noise = torch.stack([torch.empty_like(logits[0]).exponential_(generator=streams[row]) for row in rows])
        return logits / temperature - noise.clamp_min(torch.finfo(noise.dtype).tiny).log()

    loop = _from_shared_prefixes if network.shares_prefixes else _from_padded_rows
    return loop(network, prompts, with_gumbel_noise, stop_tokens, max_new_tokens)


def _from_shared_prefixes(
    network: Network, prompts: Sequence[Array], perturb: Perturbation, stop_tokens: Sequence[int], max_new_tokens: int
) -> list[Array]:
    """A row leaves the batch as soon as it has stopped."""
    tree, device = PrefixTree.of(prompts), network.model.device
    ends = np.array([path[-1] for path in tree.paths])
    if max_new_tokens == 1:
        logits = network.logits(tree.tokens, tree.positions, TreeAttention(tree, device), ends)
        return list(perturb(logits, range(len(prompts))).argmax(dim=-1, keepdim=True).cpu().numpy())
    memory = Memory(tree, max_new_tokens, device)
    logits = network.logits(tree.tokens, tree.positions, memory.read_prompts, ends)
    replies: list[list[int]] = [[] for _ in prompts]
    running = list(range(len(prompts)))
    for tokens_left in reversed(range(max_new_tokens)):
        for row, token in zip(running, perturb(logits, running).argmax(dim=-1).tolist(), strict=True):
            replies[row].append(token)
        if stopped := [at for at, row in enumerate(running) if replies[row][-1] in stop_tokens]:
            running = [running[at] for at in memory.drop(stopped)]
        if not (running and tokens_left):
            break
        last = np.array([replies[row][-1] for row in running])
        logits = network.logits(last, memory.advance(), memory.read_step, np.arange(len(running)))
    return [np.array(reply) for reply in replies]


def _from_padded_rows(
    network: Network, prompts: Sequence[Array], perturb: Perturbation, stop_tokens: Sequence[int], max_new_tokens: int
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
    output = model.generate(
        input_ids=torch.as_tensor(ids, dtype=torch.long, device=model.device),
        attention_mask=torch.as_tensor(is_real, dtype=torch.long, device=model.device),
        logits_processor=LogitsProcessorList([lambda _ids, logits: perturb(logits, range(len(prompts)))]),
    )
    network.tokens_computed += ids.size
    replies = []
    for tokens in output[:, width:].cpu().numpy():
        stops = np.flatnonzero(np.isin(tokens, stop_tokens))
        replies.append(tokens[: stops[0] + 1] if len(stops) else tokens)
    return replies
