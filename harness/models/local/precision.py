"""Computing in float32 on weights that stay in 16 bits."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from liegauntlet.harness.models.local.allocator import discard
from liegauntlet.harness.models.local.batching import unless_out_of_memory
from liegauntlet.harness.models.local.lean import replace_forward
from liegauntlet.harness.models.local.packing import Packed, may_hold_twice, pack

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
    """Widens its weights to its input's format a slice at a time, which is exact. Its weights are frozen.

    Attributes:
        is_to_pack: It packs its weights when it next runs, so that layers that never run cost nothing.
        is_replaceable: Its weights serve no gradient, adapter or other layer, so packed ones take their place.
    """

    is_to_pack = is_replaceable = False
    _packed: Packed | None = None

    def forward(self, input: Tensor) -> Tensor:
        if self.is_to_pack:
            self._pack(input.dtype)
        is_alike, tokens = input.dtype == self.weight.dtype, input.numel() // self.in_features
        # FBGEMM lays the input out too, which many tokens for few outputs do not repay.
        is_wasteful = is_alike and input.dtype == torch.float32 and 2 * tokens > self.out_features
        if self._packed and self._packed.dtype == input.dtype and not (input.requires_grad or is_wasteful):
            output = self._packed.product(input)
            return output if self.bias is None else output + self.bias
        is_few = input.is_cpu and input.dtype == torch.float32 and 1 < tokens <= _FEW_TOKENS
        if is_alike and not is_few:
            return nn.Linear.forward(self, input)
        flat = input.flatten(0, -2)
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

    def _pack(self, dtype: torch.dtype) -> None:
        self._packed, self.is_to_pack = unless_out_of_memory(partial(pack, self.weight), dtype), False
        if self._packed and self.is_replaceable:
            narrow = self.weight
            self.weight = nn.Parameter(narrow.new_full((), torch.nan).expand_as(narrow), requires_grad=False)
            discard(narrow)


def start_packing(model: Any) -> None:
    """For a model on a CPU. The head is always worth it, since in 16 bits every pass would widen all of it."""
    head, has_room = model.get_output_embeddings(), may_hold_twice(model.num_parameters(), model.dtype)
    for layer in model.modules():
        if isinstance(layer, WideningLinear) and not layer._packed:
            layer.is_to_pack = has_room or layer.is_replaceable or layer is head


def allow_replacing(blocks: Sequence[nn.Module]) -> None:
    for layer in (layer for block in blocks for layer in block.modules()):
        if isinstance(layer, WideningLinear):
            layer.is_replaceable = True


def allow_float32_input(layer: nn.Module) -> None:
    if type(layer) is nn.Linear:
        layer.__class__ = WideningLinear
        replace_forward(layer, WideningLinear.forward)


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
        if isinstance(layer, WideningLinear):
            # A head that is tied to the embedding has its widened weights.
            layer.is_replaceable = layer.weight.dtype != torch.float32
