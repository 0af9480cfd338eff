"""Attention for generation: prompts are read once as a prefix tree, and then each row grows a token at a time."""

from itertools import count

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from liegauntlet.harness.models.local.prefix_tree import PrefixTree
from liegauntlet.harness.models.local.tree_attention import TreeAttention


class Memory:
    """Each layer's keys and values as [rows, heads, places, head width], with every prompt ending at one place.

    Attributes:
        positions: [rows, places]. The position in its row of the token at each place, negative in the padding.
    """

    def __init__(self, tree: PrefixTree, new_tokens: int, device: torch.device) -> None:
        self._prompts = TreeAttention(tree, device)
        self._filled = width = max(map(len, tree.paths))
        self._nodes = torch.as_tensor(np.stack([np.pad(path, (width - len(path), 0)) for path in tree.paths]))
        self._nodes = self._nodes.to(device)
        padding = torch.tensor([[width - len(path)] for path in tree.paths], device=device)
        self.positions = torch.arange(width + new_tokens, device=device) - padding
        self._layers: list[tuple[Tensor, Tensor]] = []
        self._calls = count()

    def read_prompts(
        self, query: Tensor, key: Tensor, value: Tensor, scale: float | None, window: int | None
    ) -> Tensor:
        """The attention of the pass over the tree. Each layer calls it once, in order."""
        self._layers.append((self._by_row(key), self._by_row(value)))
        return self._prompts(query, key, value, scale, window)

    def advance(self) -> Tensor:
        """Open the next place, and give its position in each row."""
        self._filled += 1
        return self.positions[:, self._filled - 1]

    def read_step(self, query: Tensor, key: Tensor, value: Tensor, scale: float | None, window: int | None) -> Tensor:
        """The attention of a pass over one new token of each row. Tensors are [rows, heads, head width]."""
        layer = self._layers[next(self._calls) % len(self._layers)]
        # All rows end at one place, so a window is a slice.
        seen = slice(max(self._filled - window, 0) if window else 0, self._filled)
        keys, values = (part[: len(query), :, seen] for part in layer)
        keys[:, :, -1], values[:, :, -1] = key, value
        # Heads that share keys stand in as the queries of one head.
        grouped = query.unflatten(1, (key.shape[1], -1))
        visible = self.positions[:, None, None, seen] >= 0
        return scaled_dot_product_attention(grouped, keys, values, visible, scale=scale).flatten(1, 2)

    def drop(self, finished: list[int]) -> list[int]:
        """Fill the gaps with the last rows, so that little is copied. Gives the old number of each row that is left."""
        left, gone = len(self.positions) - len(finished), set(finished)
        gaps = [row for row in finished if row < left]
        moved = [row for row in range(left, len(self.positions)) if row not in gone]
        if gaps:
            for part in (part for layer in self._layers for part in layer):
                part[gaps, :, : self._filled] = part[moved, :, : self._filled]
        source = dict(zip(gaps, moved, strict=True))
        order = [source.get(row, row) for row in range(left)]
        self.positions = self.positions[order]
        return order

    def _by_row(self, states: Tensor) -> Tensor:
        rows, places = self.positions.shape
        laid_out = states.new_empty((rows, states.shape[1], places, states.shape[2]))
        laid_out[:, :, : self._filled] = states[self._nodes].transpose(1, 2)
        return laid_out
