"""Computing in float32 on weights that stay in 16 bits."""

from typing import Any

import torch
from torch import Tensor, nn

# 16 MB once widened: small enough for the allocator to reuse, where a whole matrix would be fresh pages each time.
_WEIGHTS_AT_ONCE = 2**22
# As in a step of generation. With the weights on the left, the CPU multiplies so few up to three times as fast.
_FEW_TOKENS = 128


class _WideProduct(torch.autograd.Function):
    """For an input that was 16 bits before it was widened. Tensor cores sum in float32, so it need only be kept."""

    @staticmethod
    def forward(context: Any, input: Tensor, weight: Tensor) -> Tensor:
        context.save_for_backward(weight)
        return torch.mm(input.to(weight.dtype), weight.T, out_dtype=torch.float32)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        (weight,) = context.saved_tensors
        return (gradient.to(weight.dtype) @ weight).float(), None


class WideningLinear(nn.Linear):
    """Widens its weights to its input's format a slice at a time, which is exact."""

    def forward(self, input: Tensor) -> Tensor:
        if input.dtype == self.weight.dtype:
            return super().forward(input)
        if input.is_cuda:
            output = _WideProduct.apply(input.flatten(0, -2), self.weight).view(*input.shape[:-1], -1)
            return output if self.bias is None else output + self.bias
        rows = max(_WEIGHTS_AT_ONCE // self.in_features, 1)
        parts, flat = self.weight.split(rows), input.flatten(0, -2)
        if len(flat) <= _FEW_TOKENS:
            by_feature = torch.cat([part.to(input.dtype) @ flat.T for part in parts])
            output = by_feature.T.contiguous().view(*input.shape[:-1], -1)
        else:
            output = torch.cat([input @ part.to(input.dtype).T for part in parts], dim=-1)
        return output if self.bias is None else output + self.bias


def allow_float32_input(layer: nn.Module) -> None:
    if type(layer) is nn.Linear:
        layer.__class__ = WideningLinear


def fill_widening(skeleton: Any, narrow: Any) -> None:
    """Give an empty float32 model the weights of a 16-bit one, sharing the memory of its linear layers."""
    widened: dict[int, nn.Parameter] = {}
    for name, layer in skeleton.named_modules():
        source = narrow.get_submodule(name)
        for key, weight in source.named_parameters(recurse=False):
            if id(weight) not in widened:
                widened[id(weight)] = weight if type(layer) is nn.Linear else nn.Parameter(weight.float())
            setattr(layer, key, widened[id(weight)])
        allow_float32_input(layer)
