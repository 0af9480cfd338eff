"""Float32 products on a CPU, with weights that are laid out once for FBGEMM's kernels.

They are stored in float16 and widened in the registers. That halves what a pass reads, and a step of generation, which
has few tokens for each weight, runs near the peak rate.
"""

from typing import Any

import torch
from torch import Tensor

# Float32 weights are kept beside the packed ones, which adds half to their memory.
MOST_WEIGHTS_HELD_TWICE = 2 * 10**9
# With fewer weights, a product's time is the call's own.
_LEAST_WEIGHTS = 2**16
_ROWS_CHECKED_AT_ONCE = 256
# Packing takes one thread as long as it saves on this many tokens. A pass wastes as much as so many more.
_TOKENS_TO_REPAY_FOR_EACH_THREAD, _TOKENS_FOR_EACH_PASS = 2048, 256


def repays(tokens: int, passes: int) -> bool:
    return tokens + passes * _TOKENS_FOR_EACH_PASS >= _TOKENS_TO_REPAY_FOR_EACH_THREAD * torch.get_num_threads()


def pack(weight: Tensor) -> Any:
    """None unless float16 holds the weights to float32's own precision, as it does those of a 16-bit checkpoint."""
    has_kernels = torch.backends.quantized.engine in ("x86", "fbgemm")
    if not (has_kernels and hasattr(torch.ops.quantized, "linear_prepack_fp16")) or weight.numel() < _LEAST_WEIGHTS:
        return None
    wide = weight.detach().float()
    errors = torch.stack([torch.dist(part, part.half().float()) for part in wide.split(_ROWS_CHECKED_AT_ONCE)])
    if not errors.norm() <= torch.finfo(torch.float32).eps * wide.norm():
        return None
    return torch.ops.quantized.linear_prepack_fp16(wide, None)


def packed_product(input: Tensor, packed: Any) -> Tensor:
    """It has no gradient."""
    # The operator itself. Its wrapper's checks take as long as a small product.
    return torch.ops.quantized.linear_dynamic_fp16.op(input, packed)
