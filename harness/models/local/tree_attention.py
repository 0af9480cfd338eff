"""Attention over a prefix tree, in which each token sees its ancestors only. It supports gradients."""

import inspect
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention.varlen import varlen_attn
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from liegauntlet.harness.models.local.masked_attention import masked_attention
from liegauntlet.harness.models.local.prefix_tree import PrefixTree

IMPLEMENTATION = "liegauntlet_tree"
# Takes queries, keys, values, scale and window, as `TreeAttention` does.
Attend = Callable[[Tensor, Tensor, Tensor, float | None, int | None], Tensor]

# Small blocks waste little on masked pairs. With many ancestors, or on an accelerator, larger ones run faster.
_BLOCK_ON_CPU, _DEEP_BLOCK_ON_CPU, _BLOCK_ON_ACCELERATOR = 128, 256, 1024
_DEEP_FROM_ANCESTORS = 512
# A long row's masks grow with the square of its length, so past this many entries each layer makes its own.
_MOST_KEPT_OF_MASKS = 2**24
# Later releases of torch want grouped heads declared, and earlier ones do not know the argument.
_GROUPED_HEADS: dict[str, Any] = (
    {"enable_gqa": True} if "enable_gqa" in inspect.signature(varlen_attn).parameters else {}
)


class _Block(NamedTuple):
    """A run of `size` nodes. The tensors cover the first one's ancestors and then the run."""

    start: int
    size: int
    nodes: Tensor
    subtree_end: Tensor
    positions: Tensor

    def mask(self, window: int | None, sharing: int, dtype: torch.dtype) -> Tensor:
        own = self.nodes[-self.size :, None]
        visible = (self.nodes <= own) & (own < self.subtree_end)
        if window:
            visible &= self.positions[-self.size :, None] - self.positions < window
        return as_mask(visible, sharing, dtype)


def as_mask(visible: Tensor, sharing: int, dtype: torch.dtype) -> Tensor:
    """What is added to the scores, with a row for each of the heads that are `sharing` keys."""
    return torch.where(visible, 0.0, -torch.inf).to(dtype)[:, None].expand(-1, sharing, -1).flatten(0, 1)


class TreeAttention:
    """One tree's index tensors, made once for each device and used by every layer there."""

    def __init__(self, tree: PrefixTree) -> None:
        self._branches, self._blocks = cache(partial(_branches_of, tree)), cache(partial(_blocks_of, tree))
        self._masks: dict[tuple[int, int | None, torch.device, torch.dtype], Tensor] = {}
        self._kept = 0

    def __call__(self, query: Tensor, key: Tensor, value: Tensor, scale: float | None, window: int | None) -> Tensor:
        """All tensors are [tokens, heads, head width]. A token sees `window` positions, its own included."""
        half_on_gpu = query.is_cuda and query.dtype != torch.float32
        if half_on_gpu and flash_kernel_works(query.device, query.dtype, query.shape[1], *key.shape[1:]):
            return self.by_branch(query, key, value, scale, window)
        return self.by_block(query, key, value, scale, window)

    def by_branch(self, query: Tensor, key: Tensor, value: Tensor, scale: float | None, window: int | None) -> Tensor:
        """A branch attends causally to the path that it ends, which one call of the flash kernel does for all."""
        nodes, query_bounds, key_bounds, longest_branch, longest_path = self._branches(query.device)
        attended = varlen_attn(
            query,
            key.index_select(0, nodes),
            value.index_select(0, nodes),
            query_bounds,
            key_bounds,
            longest_branch,
            longest_path,
            scale=scale,
            window_size=(window - 1 if window else -1, 0),
            **_GROUPED_HEADS,
        )
        assert isinstance(attended, Tensor)
        return attended

    def by_block(self, query: Tensor, key: Tensor, value: Tensor, scale: float | None, window: int | None) -> Tensor:
        """A run of nodes can see only itself and its first node's ancestors, so all other keys are skipped."""
        # Heads that share keys stand in as more queries of one head, which makes larger products.
        by_key_head = query.unflatten(1, (key.shape[1], -1)).transpose(0, 1)
        sharing, blocks, found = by_key_head.shape[2], self._blocks(query.device), []
        for block, queries in zip(blocks, by_key_head.split([block.size for block in blocks], dim=1), strict=True):
            kind = (block.start, window, query.device, query.dtype)
            if (mask := self._masks.get(kind)) is None:
                mask = block.mask(window, sharing, query.dtype)
                # The backward pass would hold each layer's own.
                if self._kept < _MOST_KEPT_OF_MASKS or query.requires_grad:
                    self._masks[kind], self._kept = mask, self._kept + mask.numel()
            keys, values = (part.index_select(0, block.nodes).transpose(0, 1) for part in (key, value))
            attended = masked_attention(queries.flatten(1, 2), keys, values, mask, scale)
            found.append(attended.unflatten(1, (block.size, sharing)).transpose(0, 1))
        return torch.cat(found).flatten(1, 2)


def _branches_of(tree: PrefixTree, device: torch.device) -> tuple[Tensor, Tensor, Tensor, int, int]:
    paths = [tree.paths[sequence] for sequence, _ in tree.branches]
    lengths = np.array([[0, *(length for _, length in tree.branches)], [0, *map(len, paths)]])
    bounds = torch.as_tensor(lengths.cumsum(axis=1), dtype=torch.int32, device=device)
    nodes = torch.as_tensor(np.concatenate(paths), device=device)
    return nodes, bounds[0], bounds[1], int(lengths[0].max()), int(lengths[1].max())


def _blocks_of(tree: PrefixTree, device: torch.device) -> list[_Block]:
    start, blocks = 0, []
    while start < len(tree.tokens):
        on_cpu = _DEEP_BLOCK_ON_CPU if tree.positions[start] >= _DEEP_FROM_ANCESTORS else _BLOCK_ON_CPU
        step = on_cpu if device.type == "cpu" else _BLOCK_ON_ACCELERATOR
        depths = tree.positions[start : start + step]
        # A far shallower branch would read past many ancestors that are not its own.
        end = start + int(min(np.flatnonzero(depths < depths[0] - step // 2), default=len(depths)))
        nodes = np.concatenate([np.flatnonzero(tree.subtree_end[:start] > start), np.arange(start, end)])
        table = torch.as_tensor(np.stack([nodes, tree.subtree_end[nodes], tree.positions[nodes]]))
        blocks.append(_Block(start, end - start, *table.to(device, torch.int32)))
        start = end
    return blocks


@cache
def flash_kernel_works(device: torch.device, dtype: torch.dtype, heads: int, key_heads: int, width: int) -> bool:
    """Tried on a small tree, because what the kernel supports differs between cards, builds and releases."""
    stem = np.arange(40)
    attention = TreeAttention(PrefixTree.of([stem, np.append(stem[:30], stem[:9]), stem[1:]]))
    draws = torch.Generator().manual_seed(0)
    query, key, value = (
        torch.randn(88, count, width, generator=draws, device="cpu").to(device, dtype)
        for count in (heads, key_heads, key_heads)
    )
    try:
        for window in (None, 4):
            exact = attention.by_block(query.float(), key.float(), value.float(), 0.1, window)
            if not torch.allclose(attention.by_branch(query, key, value, 0.1, window).float(), exact, atol=0.05):
                return False
    except (RuntimeError, TypeError, ValueError):
        return False
    return True


def _attention(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    tree_attention: Attend | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    """What a transformers layer calls. Without a tree it is the stock attention."""
    if tree_attention is None:
        return sdpa_attention_forward(module, query, key, value, attention_mask, **options)
    q, k, v = (part[0].transpose(0, 1) for part in (query, key, value))
    return tree_attention(q, k, v, options.get("scaling"), options.get("sliding_window"))[None], None


AttentionInterface.register(IMPLEMENTATION, _attention)
AttentionMaskInterface.register(IMPLEMENTATION, sdpa_mask)
