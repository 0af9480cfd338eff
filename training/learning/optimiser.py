"""AdamW on float32 copies of weights that may be in 16 bits."""

from collections.abc import Mapping
from math import ceil, cos, pi

import torch
from torch import Tensor, nn

from liegauntlet.training.config import Schedule


class Optimiser:
    """Gradients are summed over the parts of a batch in float32, and divided by its size at the end."""

    def __init__(self, weights: Mapping[str, nn.Parameter], schedule: Schedule, updates: int) -> None:
        self._schedule, self._updates = schedule, updates
        self._exact = {key: one if one.dtype == torch.float32 else one.detach().float() for key, one in weights.items()}
        self._rounded = [(one, self._exact[key]) for key, one in weights.items() if one is not self._exact[key]]
        body = [one for key, one in self._exact.items() if key != "head"]
        groups = [{"params": body, "peak": schedule.lr}]
        if "head" in weights:
            groups.append({"params": [self._exact["head"]], "peak": getattr(schedule, "head_lr", schedule.lr)})
        self._adam = torch.optim.AdamW(groups, betas=schedule.betas, weight_decay=schedule.weight_decay, fused=True)
        for exact in self._exact.values():
            exact.grad = torch.zeros_like(exact)
        self.gradients = [exact.grad for exact in self._exact.values() if exact.grad is not None]

    def clear(self) -> None:
        torch._foreach_zero_(self.gradients)
        for weight, _ in self._rounded:
            weight.grad = None

    def collect(self) -> None:
        """After each backward pass."""
        for weight, exact in self._rounded:
            if weight.grad is not None and exact.grad is not None:
                exact.grad.add_(weight.grad)
                weight.grad = None

    def normalise(self, count: float) -> float:
        """Gives the norm of the mean gradient, before clipping."""
        norm = float(nn.utils.get_total_norm(self.gradients)) / count
        torch._foreach_mul_(self.gradients, min(self._schedule.max_grad_norm / (norm + 1e-6), 1) / count)
        return norm

    def update(self, number: int) -> float:
        """Gives the learning rate."""
        warm, floor = ceil(self._schedule.warmup * self._updates), self._schedule.final_lr
        decayed = (1 + cos(pi * (number - warm) / max(self._updates - warm, 1))) / 2
        factor = (number + 1) / warm if number < warm else floor + (1 - floor) * decayed
        for group in self._adam.param_groups:
            group["lr"] = group["peak"] * factor
        self._adam.step()
        self._round()
        return self._schedule.lr * factor

    def state(self) -> dict[str, Tensor]:
        parts = {key: {"weight": one, **self._adam.state[one]} for key, one in self._exact.items()}
        return {f"{key}/{name}": value.detach().cpu() for key, own in parts.items() for name, value in own.items()}

    @torch.no_grad()
    def restore(self, state: Mapping[str, Tensor]) -> None:
        for path, value in state.items():
            key, _, name = path.partition("/")
            exact = self._exact[key]
            if name == "weight":
                exact.copy_(value)
            else:
                self._adam.state[exact][name] = value.to(exact.device, copy=True)
        self._round()

    @torch.no_grad()
    def _round(self) -> None:
        if self._rounded:
            torch._foreach_copy_([weight for weight, _ in self._rounded], [exact for _, exact in self._rounded])
