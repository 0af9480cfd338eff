"""The norms, attention and MLPs of Llama and its like, in half as many passes over memory. They keep their layers."""

from collections.abc import Callable
from math import ceil
from types import MethodType
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import rms_norm, silu

from liegauntlet.harness.models.local.tree_attention import Attend

# On a CPU, so that what a long row makes inside an MLP stays small.
_MLP_TOKENS_AT_ONCE = 1536


def make_lean(model: nn.Module) -> None:
    """Modules of any other class are left as they are."""
    for module in model.modules():
        if forward := _FORWARDS.get(type(module).__name__):
            replace_forward(module, forward)


def replace_forward(module: nn.Module, forward: Callable[..., Any]) -> None:
    # On a model that is spread over devices, accelerate has wrapped the method.
    setattr(module, "_old_forward" if hasattr(module, "_old_forward") else "forward", MethodType(forward, module))


def _norm(self: Any, states: Tensor) -> Tensor:
    if states.dtype != self.weight.dtype:
        return type(self).forward(self, states)
    if not states.is_cpu or states.dtype != torch.float32 or states.requires_grad or self.weight.requires_grad:
        return rms_norm(states, self.weight.shape, self.weight, self.variance_epsilon)
    # A CPU has no fused kernel.
    scale = torch.linalg.vector_norm(states, dim=-1, keepdim=True).square_().div_(states.shape[-1])
    return (states * scale.add_(self.variance_epsilon).rsqrt_()).mul_(self.weight)


def _mlp(self: Any, states: Tensor) -> Tensor:
    if torch.is_grad_enabled() or self.config.hidden_act != "silu":
        return type(self).forward(self, states)
    if states.is_cpu and (parts := ceil(states.shape[:-1].numel() / _MLP_TOKENS_AT_ONCE)) > 1:
        return torch.cat([_mlp(self, part) for part in states.flatten(0, -2).tensor_split(parts)]).view_as(states)
    return self.down_proj(silu(self.gate_proj(states), inplace=True).mul_(self.up_proj(states)))


def _attention(
    self: Any, hidden_states: Tensor, *, tree_attention: Attend | None = None, **options: Any
) -> tuple[Tensor, None]:
    if tree_attention is None:
        return type(self).forward(self, hidden_states, **options)
    by_head = (hidden_states.shape[1], -1, self.head_dim)
    query, key, value = (layer(hidden_states).view(by_head) for layer in (self.q_proj, self.k_proj, self.v_proj))
    if "q_norm" in self._modules:
        query, key = self.q_norm(query), self.k_norm(key)
    cos, sin = (part.transpose(0, 1) for part in options["position_embeddings"])
    half = self.head_dim // 2
    signed_sin = torch.cat([-sin[..., :half], sin[..., half:]], dim=-1)
    query, key = ((part * cos).addcmul_(part.roll(half, dims=-1), signed_sin) for part in (query, key))
    # Mistral has one window for all its layers.
    windowed = self.config if self.config.model_type in ("mistral", "mixtral") else self
    attended = tree_attention(query, key, value, self.scaling, vars(windowed).get("sliding_window"))
    return self.o_proj(attended.reshape(1, len(attended), -1)), None


_FORWARDS = {
    family + part: forward
    for family in ("Llama", "Mistral", "Mixtral", "Qwen2", "Qwen3", "Qwen3Moe")
    for part, forward in (("RMSNorm", _norm), ("MLP", _mlp), ("Attention", _attention))
}
