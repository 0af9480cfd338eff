"""Replaying a pass as a CUDA graph. In a step of generation, launching the kernels takes longer than running them."""

import warnings
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor, nn

from liegauntlet.harness.models.local.batching import unless_out_of_memory

Inputs = TypeVar("Inputs", bound=Sequence[Tensor])


class Recorder:
    """One model's. Each graph takes over the memory of the one before, so only the latest may be replayed."""

    def __init__(self, model: Any) -> None:
        self._model, self._waits_for_device = model, False
        self._latest: torch.cuda.CUDAGraph | None = None

    def is_usable(self) -> bool:
        """A graph covers one GPU and runs no Python, which sharded and quantised weights need."""
        device = self._model.device
        are_plain = (type(one) is nn.Parameter and one.device == device for one in self._model.parameters())
        return device.type == "cuda" and not self._waits_for_device and all(are_plain)

    def run_and_record(
        self, compute: Callable[[Inputs], Tensor], inputs: Inputs
    ) -> tuple[Tensor, Callable[[Inputs], Tensor]]:
        """The result, and a function for other inputs of these shapes. Each call of it overwrites the last result."""
        with torch.cuda.device(self._model.device):
            result = self._watching(compute, inputs)
            if self._waits_for_device or not (recorded := unless_out_of_memory(self._record, lambda: compute(inputs))):
                return result, compute
        graph, output = recorded

        def replay(new: Inputs) -> Tensor:
            for kept, given in zip(inputs, new, strict=True):
                kept.copy_(given)
            graph.replay()
            return output

        return result, replay

    def _watching(self, compute: Callable[[Inputs], Tensor], inputs: Inputs) -> Tensor:
        """A model that reads a value back to choose its next kernel, as some with experts do, cannot be recorded."""
        mode = torch.cuda.get_sync_debug_mode()
        with warnings.catch_warnings(record=True, action="always") as caught:
            torch.cuda.set_sync_debug_mode("warn")
            try:
                result = compute(inputs)
            finally:
                torch.cuda.set_sync_debug_mode(mode)
        self._waits_for_device |= any("called a synchronizing" in str(one.message) for one in caught)
        return result

    def _record(self, compute: Callable[[], Tensor]) -> tuple[torch.cuda.CUDAGraph, Tensor]:
        # Not `torch.cuda.graph`, which waits for the device and empties the allocator's cache each time.
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.stream(self._stream):
            graph.capture_begin(self._latest.pool() if self._latest else None, "thread_local")
            try:
                output = compute()
            finally:
                graph.capture_end()
        self._latest = graph
        return graph, output

    @cached_property
    def _stream(self) -> torch.cuda.Stream:
        return torch.cuda.Stream(self._model.device)


class Replayed(Generic[Inputs]):
    """A function of tensors alone, which is recorded anew whenever their shapes change."""

    def __init__(self, recorder: Recorder, compute: Callable[[Inputs], Tensor]) -> None:
        self._recorder, self._compute, self._replay = recorder, compute, compute
        self._shapes: list[torch.Size] = []

    def __call__(self, inputs: Inputs) -> Tensor:
        if (shapes := [part.shape for part in inputs]) == self._shapes:
            return self._replay(inputs)
        self._shapes, self._replay = shapes, self._compute
        result, self._replay = self._recorder.run_and_record(self._compute, inputs)
        return result
