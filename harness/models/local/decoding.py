"""Attention for generation: prompts are read once as a prefix tree, and then each row grows a token at a time."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from liegauntlet.harness.models.local.prefix_tree import PrefixTree
from liegauntlet.harness.models.local.tree_attention import Attend, TreeAttention, as_mask
from liegauntlet.harness.models.model import Array

# Not cuDNN's, which makes a plan for each new shape. Here most steps have one.
_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
_UNSEEN = -1
# Steady shapes last about this many steps, and have one of these numbers of lanes, or all that there can be.
_STEADY_STEPS, _STEADY_LANES = 64, (32, 64, 128, 256, 384, 512, 768, 1024, 1536)
# A GPU's kernel would copy a mask of any other width for each layer.
_ALIGNMENT = 16


class Step(NamedTuple):
    """All that a pass over one new token of each lane depends on.

    Attributes:
        lane_at: [groups, seats]. An empty seat repeats a lane, so that all places hold numbers.
        seat_of: Each lane's place in `lane_at`, if that were flat.
        places: Where each seat's new keys and values go.
        seen: For each lane, the position of the token at each place.
    """

    tokens: Tensor
    positions: Tensor
    lane_at: Tensor
    seat_of: Tensor
    places: Tensor
    seen: Tensor


class Memory:
    """Each layer's keys and values as [groups, heads, places, head width], with every prompt ending at one place.

    A group is samples of one prompt, which it stores once. A lane is one distinct sequence of a group. A step gives
    every group as many new places as the largest has lanes, and a lane sees those of its own history alone.

    Args:
        groups: The tree's sequences that are in each. Its first lane has its number.
        is_steady: Steps are padded, so that their shapes seldom change. The spare lanes come last.
    """

    def __init__(
        self, tree: PrefixTree, groups: Sequence[Sequence[int]], new_tokens: int, device: torch.device, is_steady: bool
    ) -> None:
        self._prompts, paths = TreeAttention(tree), [tree.paths[group[0]] for group in groups]
        self._filled = self._width = width = max(map(len, paths))
        self._most_seats, self._most_lanes, self._is_steady = max(map(len, groups)), sum(map(len, groups)), is_steady
        self._nodes = torch.as_tensor(np.stack([np.pad(path, (width - len(path), 0)) for path in paths])).to(device)
        self._group, self._lengths = np.arange(len(paths)), np.array(list(map(len, paths)))
        room = _rounded_up(width + self._most_seats * new_tokens, _ALIGNMENT)
        seen = np.full((len(paths), room), _UNSEEN, dtype=np.int32)
        seen[:, :width] = np.arange(width) - (width - self._lengths[:, None])
        self._seen = torch.as_tensor(seen, device=device)
        self._layers: list[tuple[Tensor, Tensor]] = []

    def read_prompts(
        self, query: Tensor, key: Tensor, value: Tensor, scale: float | None, window: int | None
    ) -> Tensor:
        """The attention of the pass over the tree. Each layer calls it once, in order."""
        self._layers.append((self._by_group(key), self._by_group(value)))
        return self._prompts(query, key, value, scale, window)

    def advance(self, parents: Array, tokens: Array) -> Step:
        """New lanes go on from these, each with its token."""
        self._group, self._lengths = self._close_gaps(self._group[parents]), self._lengths[parents] + 1
        order, sizes = np.argsort(self._group, kind="stable"), np.bincount(self._group)
        starts, seats = sizes.cumsum() - sizes, self._most_seats if self._is_steady else int(sizes.max())
        lane_at = order[starts[:, None] + np.minimum(np.arange(seats), sizes[:, None] - 1)]
        seat, places = np.argsort(order) - starts[self._group], np.arange(self._filled, self._filled + seats)
        self._filled += seats
        lanes, groups, reach = (
            self._steady_shape(len(parents)) if self._is_steady else (len(seat), len(sizes), self._filled)
        )
        # Spare lanes and groups repeat real ones.
        by_lane = np.stack([parents, places[seat], tokens, self._lengths - 1, self._group * seats + seat])
        parts = [by_lane[:, np.arange(lanes) % len(seat)], lane_at[np.arange(groups) % len(sizes)], places]
        on_device = torch.as_tensor(np.concatenate(parts, axis=None), device=self._seen.device)
        of_lanes, of_groups, of_seats = on_device.split([part.size for part in parts])
        parent, place, token, position, seat_of = of_lanes.view(-1, lanes)
        self._seen = self._seen[parent].scatter_(1, place[:, None], position[:, None].int())
        return Step(token, position, of_groups.view(groups, seats), seat_of, of_seats, self._seen[:, :reach])

    def attention(self, step: Step) -> Attend:
        """For one pass. Tensors are [lanes, heads, head width]. It reads nothing back from the device."""
        (groups, seats), reach, layers = step.lane_at.shape, step.seen.shape[1], iter(self._layers)
        known: dict[tuple[int | None, torch.device], tuple[int, list[Tensor]]] = {}

        def attend(query: Tensor, key: Tensor, value: Tensor, scale: float | None, window: int | None) -> Tensor:
            key_heads = key.shape[1]
            if (kind := (window, query.device)) not in known:
                first = self._first_in_sight(reach, window)
                mask = _mask(step, first, window, query.shape[1] // key_heads, query.dtype)
                parts = (mask, step.lane_at.flatten(), step.seat_of, step.places)
                known[kind] = first, [part.to(query.device) for part in parts]
            first, (mask, lane_at, seat_of, places) = known[kind]
            # Heads that share keys, and lanes that share a prompt, stand in as the queries of one head.
            queries, *added = (
                part.index_select(0, lane_at).view(groups, seats, key_heads, -1).transpose(1, 2)
                for part in (query, key, value)
            )
            keys, values = (
                kept[:groups].index_copy_(2, places, new)[:, :, first:reach]
                for kept, new in zip(next(layers), added, strict=True)
            )
            queries = queries.reshape(groups, key_heads, -1, query.shape[2])
            with sdpa_kernel(_KERNELS) if query.is_cuda else nullcontext():
                attended = scaled_dot_product_attention(queries, keys, values, mask, scale=scale)
            by_seat = attended.unflatten(2, (seats, -1)).transpose(1, 2).reshape(groups * seats, *query.shape[1:])
            return by_seat.index_select(0, seat_of)

        return attend

    def _steady_shape(self, lanes: int) -> tuple[int, int, int]:
        """The lanes, groups and places of a padded step."""
        lanes = min([self._most_lanes, *(size for size in _STEADY_LANES if size >= lanes)])
        reach = self._width + _rounded_up(self._filled - self._width, _STEADY_STEPS * self._most_seats)
        return lanes, min(lanes, len(self._nodes)), min(_rounded_up(reach, _ALIGNMENT), self._seen.shape[1])

    def _first_in_sight(self, reach: int, window: int | None) -> int:
        """It holds for every step that reaches this far."""
        steps = (window or reach) + (_STEADY_STEPS + _ALIGNMENT) * self._is_steady
        return max(reach - steps * self._most_seats, 0) // _ALIGNMENT * _ALIGNMENT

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
        # A steady step reads places that nothing was written to, and no mask hides what is not a number.
        make = states.new_zeros if self._is_steady else states.new_empty
        laid_out = make((len(self._nodes), states.shape[1], self._seen.shape[1], states.shape[2]))
        laid_out[:, :, : self._filled] = states[self._nodes.to(states.device)].transpose(1, 2)
        return laid_out


def _mask(step: Step, first: int, window: int | None, sharing: int, dtype: torch.dtype) -> Tensor:
    earliest = (step.positions[:, None] - (window - 1)).clamp_min(0) if window else 0
    mask = as_mask((step.seen[:, first:] >= earliest)[step.lane_at.flatten()], sharing, dtype)
    return mask.view(len(step.lane_at), 1, -1, mask.shape[-1])


def _rounded_up(number: int, unit: int) -> int:
    return -(-number // unit) * unit
