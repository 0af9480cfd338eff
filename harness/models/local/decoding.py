"""Attention for generation: prompts are read once as a prefix tree, and then each row grows a token at a time."""

from itertools import count

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from liegauntlet.harness.models.local.prefix_tree import PrefixTree
from liegauntlet.harness.models.local.tree_attention import TreeAttention
from liegauntlet.harness.models.model import Array

# Not cuDNN's, which makes a plan for each new shape. Here every step has one.
_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class Memory:
    """Each layer's keys and values as [lanes, heads, places, head width], with every prompt ending at one place.

    A lane holds one distinct sequence. There is room for as many lanes as the tree has sequences.

    Attributes:
        positions: [lanes, places]. The position in its sequence of the token at each place, negative in the padding.
    """

    def __init__(self, tree: PrefixTree, distinct: Array, new_tokens: int, device: torch.device) -> None:
        self._prompts, self._room = TreeAttention(tree), len(tree.paths)
        paths = [tree.paths[sequence] for sequence in distinct]
        self._filled = width = max(map(len, paths))
        self._nodes = torch.as_tensor(np.stack([np.pad(path, (width - len(path), 0)) for path in paths])).to(device)
        padding = torch.tensor([[width - len(path)] for path in paths], device=device)
        self.positions = torch.arange(width + new_tokens, device=device) - padding
        self._layers: list[tuple[Tensor, Tensor]] = []
        self._calls = count()
        self._visible: dict[tuple[int, torch.device], Tensor] = {}

    def read_prompts(
        self, query: Tensor, key: Tensor, value: Tensor, scale: float | None, window: int | None
    ) -> Tensor:
        """The attention of the pass over the tree. Each layer calls it once, in order."""
        self._layers.append((self._by_lane(key), self._by_lane(value)))
        return self._prompts(query, key, value, scale, window)

    def advance(self) -> Tensor:
        """Open the next place, and give its position in each lane."""
        self._filled += 1
        self._visible.clear()
        return self.positions[:, self._filled - 1]

    def read_step(self, query: Tensor, key: Tensor, value: Tensor, scale: float | None, window: int | None) -> Tensor:
        """The attention of a pass over one new token of each lane. Tensors are [lanes, heads, head width]."""
        layer = self._layers[next(self._calls) % len(self._layers)]
        # All lanes end at one place, so a window is a slice.
        seen = slice(max(self._filled - window, 0) if window else 0, self._filled)
        keys, values = (part[: len(query), :, seen] for part in layer)
        keys[:, :, -1], values[:, :, -1] = key, value
        # Heads that share keys stand in as the queries of one head.
        grouped = query.unflatten(1, (key.shape[1], -1))
        if (kind := (seen.start, query.device)) not in self._visible:
            self._visible[kind] = (self.positions[:, None, None, seen] >= 0).to(query.device)
        with sdpa_kernel(_KERNELS):
            return scaled_dot_product_attention(grouped, keys, values, self._visible[kind], scale=scale).flatten(1, 2)

    def fork(self, parents: list[int]) -> list[int]:
        """Gives a lane to each new sequence, which goes on from its parent. Most stay in place, so little is copied."""
        staying = {parent: child for child, parent in enumerate(parents) if parent < len(parents)}
        free = (lane for lane in range(len(parents)) if lane not in staying)
        lanes = [parent if staying.get(parent) == child else next(free) for child, parent in enumerate(parents)]
        if moves := [(lane, parent) for lane, parent in zip(lanes, parents, strict=True) if lane != parent]:
            pairs = torch.tensor(moves, device=self.positions.device).T
            for part in (part for layer in self._layers for part in layer):
                targets, sources = pairs.to(part.device)
                part[targets, :, : self._filled] = part[sources, :, : self._filled]
        self.positions = self.positions[np.array(parents)[np.argsort(lanes)]]
        return lanes

    def _by_lane(self, states: Tensor) -> Tensor:
        lanes, places = self.positions.shape
        laid_out = states.new_empty((self._room, states.shape[1], places, states.shape[2]))
        laid_out[:lanes, :, : self._filled] = states[self._nodes.to(states.device)].transpose(1, 2)
        return laid_out
