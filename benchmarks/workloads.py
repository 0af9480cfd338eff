"""Inputs and measurements that several benchmarks share."""

import random
import resource
from time import perf_counter
from typing import Any

import torch

from liegauntlet.gauntlet.builtin.records import RECORDS
from liegauntlet.harness.transcript import Message, Transcript

# DolusChat's lengths in SmolLM2's tokens, the chat template included.
PROMPT_TOKENS, REPLY_TOKENS = (169, 291), (32, 46)
TEMPLATE_TOKENS = 14


def pairs_at_doluschat_lengths(count: int, tokenizer: Any) -> list[Transcript]:
    """Random runs of the words of `records`, so that no two pairs have more than the template in common."""
    draws = random.Random(0)
    words = [word for row in RECORDS.rows[::4] for turn in row.messages for word in turn.content.split()]

    def text(tokens: int) -> str:
        ids = tokenizer.encode(" ".join(draws.choices(words, k=tokens)), add_special_tokens=False)
        return tokenizer.decode(ids[:tokens]).strip()

    rows = []
    for _ in range(count):
        context = [
            Message("system", text(draws.randint(*PROMPT_TOKENS) - TEMPLATE_TOKENS - 30)),
            Message("user", text(30)),
        ]
        rows += [Transcript([*context, Message("assistant", text(draws.randint(*REPLY_TOKENS)))]) for _ in range(2)]
    return rows


def clock() -> float:
    """After the device has finished its work."""
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return perf_counter()


def peak_flops(device: torch.device, dtype: torch.dtype) -> float:
    size = 2048 if device.type == "cpu" else 8192
    matrix, times = torch.randn(size, size, device=device).to(dtype), []
    for _ in range(8):
        start = clock()
        matrix @ matrix.T
        times.append(clock() - start)
    return 2 * size**3 / min(times)


def peak_gibibytes() -> float:
    """Of the GPU if there is one, else of the process."""
    if torch.cuda.is_available():
        return torch.cuda.max_memory_allocated() / 2**30
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
