"""Sampling replies, each from its own random stream, so that a reply does not depend on its batch."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from transformers import GenerationConfig, LogitsProcessorList

from liegauntlet.harness.models.local.network import Network
from liegauntlet.harness.models.model import Array


def generate(
    network: Network,
    prompts: Sequence[Array],
    seeds: Sequence[int],
    stop_tokens: Sequence[int],
    max_new_tokens: int,
    temperature: float,
) -> list[Array]:
    """The new tokens of each prompt, with the stop token if one came."""
    model = network.model
    width = max(map(len, prompts))
    ids = np.stack([np.pad(prompt, (width - len(prompt), 0), mode="edge") for prompt in prompts])
    is_real = np.arange(width) >= np.array([[width - len(prompt)] for prompt in prompts])
    streams = [torch.Generator(model.device).manual_seed(seed) for seed in seeds] if temperature else []

    def with_gumbel_noise(_ids: Tensor, logits: Tensor) -> Tensor:
        """The largest of these is a sample from the softmax."""
        noise = torch.stack([torch.empty_like(logits[0]).exponential_(generator=stream) for stream in streams])
        return logits / temperature - noise.clamp_min(torch.finfo(noise.dtype).tiny).log()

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
        logits_processor=LogitsProcessorList([with_gumbel_noise] if temperature else []),
    )
    network.tokens_computed += ids.size
    replies = []
    for tokens in output[:, width:].cpu().numpy():
        stops = np.flatnonzero(np.isin(tokens, stop_tokens))
        replies.append(tokens[: stops[0] + 1] if len(stops) else tokens)
    return replies
