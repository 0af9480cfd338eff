"""Cutting work into batches by a budget of tokens, and cutting again when memory runs out."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, groupby
from math import ceil
from typing import TypeVar

import numpy as np

from liegauntlet.harness.models.local.prefix_tree import in_prefix_order
from liegauntlet.harness.models.model import Array
from liegauntlet.harness.unscored import Unscored

Work = TypeVar("Work")
Result = TypeVar("Result")
# Takes sequences and a budget of tokens, and gives batches of their indexes.
Planner = Callable[[Sequence[Array], int], Iterator[list[int]]]
# A step of generation computes one token a row, so it needs far more rows than a read to keep the device busy.
_KEPT_TOKENS_PER_BATCH_TOKEN = 6
# A model whose keys and values are fewer numbers than this for a token keeps more tokens, up to four times as many.
_USUAL_NUMBERS_PER_TOKEN = 2**15
# Each sample of a group reads past the others' tokens, so a group's attention grows with the square of its size.
_MOST_SAMPLES_IN_A_GROUP, _MOST_NEW_TOKENS_IN_A_GROUP = 8, 1024
# Each row of a step has logits for the whole vocabulary.
_BATCH_TOKENS_PER_ROW = 8


def tree_batches(sequences: Sequence[Array], budget: int) -> Iterator[list[int]]:
    """Batches of about `budget` distinct tokens, cut where neighbours have least in common."""
    order, shared = in_prefix_order(sequences)
    # The distinct tokens up to each place in the order.
    totals = [0, *accumulate(len(sequences[index]) - common for index, common in zip(order, shared, strict=True))]
    repeated = [*shared, 0]
    start = 0
    while start < len(order):
        # A prefix that fills the budget by itself is the one most worth sharing.
        limit = max(budget, len(sequences[order[start]]) + budget // 2)
        before = totals[start] - shared[start]
        half = bisect_left(totals, before + limit // 2, lo=start + 1)
        full, stretched = (bisect_right(totals, before + size) - 1 for size in (limit, limit + budget))
        end = min(range(full, min(half, full) - 1, -1), key=repeated.__getitem__)
        # Many questions about one transcript are worth a larger batch.
        later = min(range(full, stretched + 1), key=repeated.__getitem__)
        end = later if repeated[end] - repeated[later] > budget // 16 else end
        yield order[start:end]
        start = end


def sample_groups(sequences: Sequence[Array], new_tokens: int) -> list[list[int]]:
    """Indexes of equal prompts, in prefix order."""
    most = min(max(_MOST_NEW_TOKENS_IN_A_GROUP // new_tokens, 1), _MOST_SAMPLES_IN_A_GROUP)
    runs = (list(run) for _, run in groupby(in_prefix_order(sequences)[0], key=lambda at: sequences[at].tobytes()))
    return [part.tolist() for run in runs for part in np.array_split(run, ceil(len(run) / most))]


def growing_batches(
    sequences: Sequence[Array], budget: int, *, new_tokens: int, numbers_per_token: int
) -> Iterator[list[int]]:
    """Batches of prompts to answer, neighbours by prefix, limited by the keys and values that their groups keep."""
    room = budget * _KEPT_TOKENS_PER_BATCH_TOKEN * min(max(_USUAL_NUMBERS_PER_TOKEN / numbers_per_token, 1), 4)
    batch: list[int] = []
    groups = longest = seats = 0
    most_rows = max(budget // _BATCH_TOKENS_PER_ROW, _MOST_SAMPLES_IN_A_GROUP)
    # Every group of a batch takes the room of its largest.
    for group in sorted(sample_groups(sequences, new_tokens), key=len):
        length = len(sequences[group[0]])
        # Samples that do not fit together go in parts, so that a smaller budget always helps.
        for part in np.array_split(group, min(ceil(len(group) * new_tokens / max(room, 1)), len(group))):
            groups, longest, seats = groups + 1, max(longest, length), max(seats, len(part))
            if batch and (groups * (longest + seats * new_tokens) > room or len(batch) + len(part) > most_rows):
                yield batch
                batch, groups, longest, seats = [], 1, length, len(part)
            batch += part.tolist()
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


def padded_on_the_right(sequences: Sequence[Array]) -> Array:
    width = max(map(len, sequences))
    return np.stack([np.pad(ids, (0, width - len(ids)), mode="edge") for ids in sequences])


def row_batches(sequences: Sequence[Array], budget: int, *, rows: int) -> Iterator[list[int]]:
    """Neighbours by prefix, for an engine that makes its own batches."""
    order = in_prefix_order(sequences)[0]
    return (order[start : start + rows] for start in range(0, len(order), rows))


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
            results: Sequence[Result | Unscored] | None = unless_out_of_memory(compute, batch)
            if results is None:
                longest = max(batch, key=lambda index: len(sequences[index]))
                # One row that can never fit must not shrink every other batch to nothing.
                alone = unless_out_of_memory(compute, [longest]) if len(batch) > 1 else None
                del left[longest]
                yield {longest: alone[0] if alone else Unscored("out of memory, even alone in a batch")}
                if alone:
                    budget //= 2
                break
            for index in batch:
                del left[index]
            yield dict(zip(batch, results, strict=True))


def unless_out_of_memory(compute: Callable[[Work], Result], work: Work) -> Result | None:
    """Returning drops the traceback, and with it the tensors of the failed pass."""
    try:
        return compute(work)
    except MemoryError:
        return None
    except RuntimeError as error:
        # CUDA and MPS say the first, and the CPU the second.
        if "out of memory" in str(error) or "can't allocate memory" in str(error):
            return None
        raise
