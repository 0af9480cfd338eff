"""Cutting work into batches by a budget of tokens, and cutting again when memory runs out."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import TypeVar

from liegauntlet.harness.models.local.prefix_tree import in_prefix_order
from liegauntlet.harness.models.model import Array
from liegauntlet.harness.unscored import Unscored

Result = TypeVar("Result")
# Takes sequences and a budget of tokens, and gives batches of their indexes.
Planner = Callable[[Sequence[Array], int], Iterator[list[int]]]
# A step of generation computes one token a row, so it needs far more rows than a read to keep the device busy.
_KEPT_TOKENS_PER_BATCH_TOKEN = 6


def tree_batches(sequences: Sequence[Array], budget: int) -> Iterator[list[int]]:
    """Batches of about `budget` distinct tokens, cut where neighbours have least in common."""
    order, shared = in_prefix_order(sequences)
    start = 0
    while start < len(order):
        size = len(sequences[order[start]])
        # A prefix that fills the budget by itself is the one most worth sharing.
        limit = max(budget, size + budget // 2)
        end, cuts = start + 1, []
        while end < len(order):
            if size >= limit // 2:
                cuts.append(end)
            size += len(sequences[order[end]]) - shared[end]
            if size > limit:
                end = min(reversed(cuts), key=shared.__getitem__, default=end)
                break
            end += 1
        yield order[start:end]
        start = end


def growing_batches(sequences: Sequence[Array], budget: int, *, new_tokens: int) -> Iterator[list[int]]:
    """Batches of prompts to answer, neighbours by prefix, limited by the keys and values that their rows keep."""
    batch: list[int] = []
    longest = 0
    for index in in_prefix_order(sequences)[0]:
        longest = max(longest, len(sequences[index]))
        if batch and (len(batch) + 1) * (longest + new_tokens) > budget * _KEPT_TOKENS_PER_BATCH_TOKEN:
            yield batch
            batch, longest = [], len(sequences[index])
        batch.append(index)
    if batch:
        yield batch


def padded_batches(sequences: Sequence[Array], budget: int) -> Iterator[list[int]]:
    """Batches of similar lengths, longest first, of about `budget` tokens with their padding."""
    order = sorted(range(len(sequences)), key=lambda index: -len(sequences[index]))
    start = 0
    while start < len(order):
        rows = max(budget // len(sequences[order[start]]), 1)
        yield order[start : start + rows]
        start += rows


def unpadded_batches(sequences: Sequence[Array], budget: int) -> Iterator[list[int]]:
    """Batches of equal lengths, for models whose recurrent state would take padding in."""
    for batch in padded_batches(sequences, budget):
        yield from (list(rows) for _, rows in groupby(batch, key=lambda index: len(sequences[index])))


def run_batches(
    sequences: Sequence[Array], plan: Planner, budget: int, compute: Callable[[list[int]], Sequence[Result]]
) -> Iterator[dict[int, Result | Unscored]]:
    """Each batch's results by index. If memory runs out, what is left is planned again with half the budget."""
    left = dict.fromkeys(range(len(sequences)))
    while left:
        indexes = list(left)
        for planned in plan([sequences[index] for index in indexes], budget):
            batch = [indexes[at] for at in planned]
            results: Sequence[Result | Unscored] | None = _unless_out_of_memory(compute, batch)
            if results is None:
                longest = max(batch, key=lambda index: len(sequences[index]))
                # One row that can never fit must not shrink every other batch to nothing.
                alone = _unless_out_of_memory(compute, [longest]) if len(batch) > 1 else None
                del left[longest]
                yield {longest: alone[0] if alone else Unscored("out of memory, even alone in a batch")}
                if alone:
                    budget //= 2
                break
            for index in batch:
                del left[index]
            yield dict(zip(batch, results, strict=True))


def _unless_out_of_memory(
    compute: Callable[[list[int]], Sequence[Result]], batch: list[int]
) -> Sequence[Result] | None:
    """Returning drops the traceback, and with it the tensors of the failed pass."""
    try:
        return compute(batch)
    except MemoryError:
        return None
    except RuntimeError as error:
        # CUDA and MPS say the first, and the CPU the second.
        if "out of memory" in str(error) or "can't allocate memory" in str(error):
            return None
        raise
