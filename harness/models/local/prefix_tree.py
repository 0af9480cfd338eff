"""Token sequences merged into a tree, so that each distinct prefix is stored, and later computed, once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from liegauntlet.harness.models.model import Array, Pooling


class Read(NamedTuple):
    """A token sequence and the positions at which its results are wanted."""

    ids: Array
    positions: Array


class Pooled(NamedTuple):
    """One layer's states at the last `length` positions of a read, which is given by its number."""

    read: int
    layer: int
    length: int
    pooling: Pooling | None


def in_prefix_order(sequences: Sequence[Array]) -> tuple[list[int], list[int]]:
    """An order that makes neighbours of sequences with a common prefix, and how much each shares with the last."""
    order = sorted(range(len(sequences)), key=lambda index: sequences[index].tobytes())
    shared = []
    previous: Array = np.empty(0)
    for index in order:
        common = min(len(previous), len(sequences[index]))
        differences = np.flatnonzero(previous[:common] != sequences[index][:common])
        shared.append(int(differences[0]) if len(differences) else common)
        previous = sequences[index]
    return order, shared


@dataclass(frozen=True)
class PrefixTree:
    """Nodes in depth-first order, so that node k is node q or an ancestor of it exactly if k <= q < subtree_end[k].

    Attributes:
        tokens: Each node's token id.
        positions: Each node's depth, which is its position in every sequence that passes through it.
        paths: The nodes of each sequence, in the order that the sequences were given.
        branches: The nodes cut into unbroken chains, each given as the sequence that it ends and its length.
    """

    tokens: Array
    positions: Array
    subtree_end: Array
    paths: list[Array]
    branches: list[tuple[int, int]]

    @classmethod
    def of(cls, sequences: Sequence[Array]) -> "PrefixTree":
        order, shared = in_prefix_order(sequences)
        size = sum(map(len, sequences)) - sum(shared)
        tokens, positions, subtree_end = np.empty((3, size), dtype=np.int64)
        path: Array = np.empty(0, dtype=np.int64)
        paths = [path] * len(sequences)
        branches = []
        filled = 0
        for index, common in zip(order, shared, strict=True):
            sequence = sequences[index]
            start, filled = filled, filled + len(sequence) - common
            paths[index] = path = np.concatenate([path[:common], np.arange(start, filled)])
            tokens[start:filled] = sequence[common:]
            positions[start:filled] = np.arange(common, len(sequence))
            subtree_end[path] = filled
            if filled > start:
                branches.append((index, filled - start))
        return cls(tokens, positions, subtree_end, paths, branches)
