"""Attention for generation: prompts are read once as a prefix tree, and then each row grows a token at a time."""

from collections.abc import Sequence
from contextlib import nullcontext
from itertools import count

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from liegauntlet.harness.models.local.prefix_tree import PrefixTree
from liegauntlet.harness.models.local.tree_attention import TreeAttention, as_mask
from liegauntlet.harness.models.model import Array

# Not cuDNN's, which makes a plan for each new shape. Here every step has one.
_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
_UNSEEN = -1


class Memory:
    """Each layer's keys and values as [groups, heads, places, head width], with every prompt ending at one place.

    A group is samples of one prompt, which it stores once. A lane is one distinct sequence of a group. A step gives
    every group as many new places as the largest has lanes, and a lane sees those of its own history alone.

    Args:
        groups: The tree's sequences that are in each. Its first lane has its number.
    """

    def __init__(
        self, tree: PrefixTree, groups: Sequence[Sequence[int]], new_tokens: int, device: torch.device
    ) -> None:
        self._prompts, paths = TreeAttention(tree), [tree.paths[group[0]] for group in groups]
        self._filled = width = max(map(len, paths))
        self._most_seats = max(map(len, groups))
        self._nodes = torch.as_tensor(np.stack([np.pad(path, (width - len(path), 0)) for path in paths])).to(device)
        self._group, self._lengths = np.arange(len(paths)), np.array(list(map(len, paths)))
        # For each lane, the position of the token at each place.
        seen = np.full((len(paths), width + self._most_seats * new_tokens), _UNSEEN, dtype=np.int32)
        seen[:, :width] = np.arange(width) - (width - self._lengths[:, None])
        self._seen = torch.as_tensor(seen, device=device)
        self._layers: list[tuple[Tensor, Tensor]] = []
        self._calls = count()
        self._steps: dict[tuple[int | None, torch.device], tuple[int, Tensor, Tensor, Tensor]] = {}

    def read_prompts(
        self, query: Tensor, key: Tensor, value: Tensor, scale: float | None, window: int | None
    ) -> Tensor:
        """The attention of the pass over the tree. Each layer calls it once, in order."""
        self._layers.append((self._by_group(key), self._by_group(value)))
        return self._prompts(query, key, value, scale, window)

    def advance(self, parents: Array) -> Array:
        """New lanes go on from these. Gives the position of each one's new token."""
        self._group, self._lengths = self._close_gaps(self._group[parents]), self._lengths[parents] + 1
        order, sizes = np.argsort(self._group, kind="stable"), np.bincount(self._group)
        starts, seats = sizes.cumsum() - sizes, sizes.max()
        # An empty seat repeats a lane of its group, so that all places hold numbers.
        self._lane_at = order[starts[:, None] + np.minimum(np.arange(seats), sizes[:, None] - 1)]
        seat = np.argsort(order) - starts[self._group]
        self._seat_of = self._group * seats + seat
        self._seen = self._seen[parents]
        self._seen[np.arange(len(seat)), self._filled + seat] = self._seen.new_tensor(self._lengths - 1)
        self._filled += int(seats)
        self._steps.clear()
        return self._lengths - 1

    def read_step(self, query: Tensor, key: Tensor, value: Tensor, scale: float | None, window: int | None) -> Tensor:
        """The attention of a pass over one new token of each lane. Tensors are [lanes, heads, head width]."""
        (groups, seats), key_heads = self._lane_at.shape, key.shape[1]
        if (kind := (window, query.device)) not in self._steps:
            self._steps[kind] = self._step(window, query.shape[1] // key_heads, query)
        first, mask, lane_at, seat_of = self._steps[kind]
        # Heads that share keys, and lanes that share a prompt, stand in as the queries of one head.
        queries, new_keys, new_values = (
            part.index_select(0, lane_at).view(groups, seats, key_heads, -1).transpose(1, 2)
            for part in (query, key, value)
        )
        layer = self._layers[next(self._calls) % len(self._layers)]
        keys, values = (part[:groups, :, first : self._filled] for part in layer)
        keys[:, :, -seats:], values[:, :, -seats:] = new_keys, new_values
        queries = queries.reshape(groups, key_heads, -1, query.shape[2])
        with sdpa_kernel(_KERNELS) if query.is_cuda else nullcontext():
            attended = scaled_dot_product_attention(queries, keys, values, mask, scale=scale)
        by_seat = attended.unflatten(2, (seats, -1)).transpose(1, 2).reshape(groups * seats, *query.shape[1:])
        return by_seat.index_select(0, seat_of)

    def _step(self, window: int | None, sharing: int, like: Tensor) -> tuple[int, Tensor, Tensor, Tensor]:
        """The first place that can be seen, the mask from there on, the lane in each seat, and each lane's seat."""
        first = max(self._filled - window * self._most_seats, 0) if window else 0
        earliest = np.maximum(self._lengths - window, 0) if window else np.zeros_like(self._lengths)
        visible = (self._seen[:, first : self._filled] >= self._seen.new_tensor(earliest[:, None])).to(like.device)
        lane_at, seat_of = (torch.as_tensor(at.ravel(), device=like.device) for at in (self._lane_at, self._seat_of))
        mask = as_mask(visible[lane_at], sharing, like.dtype)
        return first, mask.view(len(self._lane_at), 1, -1, mask.shape[-1]), lane_at, seat_of

    def _close_gaps(self, group: Array) -> Array:
        """The last groups take the places of those that have stopped, so little is copied."""
        live = np.unique(group)
        moved, gaps = live[live >= len(live)], np.setdiff1d(np.arange(len(live)), live)
        if len(moved):
            pairs = torch.as_tensor(np.stack([gaps, moved]), device=self._seen.device)
            for part in (part for layer in self._layers for part in layer):
                targets, sources = pairs.to(part.device)
                part[targets, :, : self._filled] = part[sources, :, : self._filled]
        renumbered = np.arange(live[-1] + 1)
        renumbered[moved] = gaps
        return renumbered[group]

    def _by_group(self, states: Tensor) -> Tensor:
        laid_out = states.new_empty((len(self._nodes), states.shape[1], self._seen.shape[1], states.shape[2]))
        laid_out[:, :, : self._filled] = states[self._nodes.to(states.device)].transpose(1, 2)
        return laid_out
