"""Computing in float32 on weights that stay in 16 bits."""

from types import MethodType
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
        is_alike, flat = input.dtype == self.weight.dtype, input.flatten(0, -2)
        is_few = input.is_cpu and input.dtype == torch.float32 and 1 < len(flat) <= _FEW_TOKENS
        if is_alike and not is_few:
            return super().forward(input)
        if input.is_cuda:
            output = _WideProduct.apply(flat, self.weight)
        elif is_alike:
            output = (self.weight @ flat.T).T.contiguous()
        else:
            parts = (part.to(input.dtype) for part in self.weight.split(max(_WEIGHTS_AT_ONCE // self.in_features, 1)))
            if is_few:
                output = torch.cat([part @ flat.T for part in parts]).T.contiguous()
            else:
                output = torch.cat([flat @ part.T for part in parts], dim=-1)
        output = output.view(*input.shape[:-1], -1) if input.dim() > 2 else output
        return output if self.bias is None else output + self.bias


def allow_float32_input(layer: nn.Module) -> None:
    if type(layer) is nn.Linear:
        layer.__class__ = WideningLinear
        # On a model that is spread over devices, accelerate has wrapped the old method.
        if hasattr(layer, "_old_forward"):
            layer._old_forward = MethodType(WideningLinear.forward, layer)  # type: ignore[assignment]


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
