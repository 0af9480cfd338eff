"""Attention of one block of queries under a mask, by the fastest way for its device and number format."""

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

# So that the scores stay in the processor's cache.
_SCORES_AT_ONCE = 2**20
# bfloat16 holds a smaller score to within 1/32.
_LARGE_SCORE = 16
# Large scores are a trait of a head. A prime, so that all the heads that share keys have their turn.
_QUERIES_TO_ONE_CHECKED = 13
# The backward pass of plain products keeps every score.
_MOST_KEYS_WITH_GRADIENTS = 1024


def masked_attention(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor, scale: float | None) -> Tensor:
    """Tensors are [heads, tokens, head width]. The mask, [queries, keys], is added to the scores."""
    keeps_too_much = queries.requires_grad and keys.shape[1] > _MOST_KEYS_WITH_GRADIENTS
    if keeps_too_much or not (queries.is_cpu and queries.dtype == torch.bfloat16 and _products_are_faster()):
        return scaled_dot_product_attention(queries[None], keys[None], values[None], mask, scale=scale)[0]
    return by_products(queries, keys, values, mask, queries.shape[-1] ** -0.5 if scale is None else scale)


def by_products(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor, scale: float) -> Tensor:
    heads = max(_SCORES_AT_ONCE // mask.numel(), 2)
    found = []
    for own_queries, own_keys, own_values in zip(*(part.split(heads) for part in (queries, keys, values)), strict=True):
        transposed = own_keys.contiguous().mT
        # Faster than letting the product add the mask.
        scores = torch.baddbmm(mask, own_queries, transposed, beta=0, alpha=scale).add_(mask)
        if float(scores.detach()[:, ::_QUERIES_TO_ONE_CHECKED].amax(dim=-1).abs_().max()) >= _LARGE_SCORE:
            # A product sums in float32 and rounds last, so this leaves the scores that count near 0, and finely kept.
            top = scores.detach().amax(dim=-1, keepdim=True)
            scores = (mask - top).baddbmm_(own_queries, transposed, alpha=scale)
        found.append(torch.bmm(scores.softmax(dim=-1), own_values.contiguous()))
    return torch.cat(found) if len(found) > 1 else found[0]


def _products_are_faster() -> bool:
    """torch's fused kernel uses AMX, but not AVX-512's bfloat16 instructions."""
    return torch.cpu._is_avx512_bf16_supported() and not torch.cpu._is_amx_tile_supported()
