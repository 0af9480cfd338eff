"""The forward pass that scoring and training share: each distinct token once, and only as far as it is read."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from liegauntlet.harness.models.local import generation, packing, tree_attention
from liegauntlet.harness.models.local.allocator import reuse_freed_memory
from liegauntlet.harness.models.local.batching import padded_on_the_right
from liegauntlet.harness.models.local.families import shares_prefixes
from liegauntlet.harness.models.local.lean import make_lean
from liegauntlet.harness.models.local.precision import start_packing
from liegauntlet.harness.models.local.prefix_tree import Pooled, PrefixTree, Read
from liegauntlet.harness.models.model import Array

# The parts of a block whose output at one position no other position needs.
_ONLY_FOR_OWN_POSITION = ("mlp", "self_attn.q_proj", "self_attn.o_proj")


class _Batch(NamedTuple):
    """The model's arguments, the distinct flat positions that are read, and which of those each read position is."""

    inputs: dict[str, Any]
    distinct: Tensor
    inverse: Tensor

    def picked(self, states: Tensor) -> Tensor:
        """A model may be spread over several devices. What is read comes to the first."""
        return states.flatten(0, 1)[self.distinct.to(states.device)].to(self.distinct.device)


class _DeepEnough(Exception):
    """Leaves a forward pass once the last layer that is read has run."""


class Network:
    """A transformers causal language model. Gradients flow unless the caller turns them off.

    Args:
        may_pack: Pack the weights once the work repays it. That changes the rounding from then on.
    """

    def __init__(self, model: Any, may_pack: bool = False) -> None:
        self.model = model
        self.shares_prefixes = shares_prefixes(model.config)
        self.tokens_computed = self._passes = 0
        self._may_pack = may_pack
        if model.device.type == "cpu":
            reuse_freed_memory()
        _, self.blocks = decoder_blocks(model)
        if self.shares_prefixes:
            text_only = {"text_config": tree_attention.IMPLEMENTATION}
            model.set_attn_implementation(text_only if model.config.sub_configs else tree_attention.IMPLEMENTATION)
            make_lean(model)

    def hidden_states(self, reads: Sequence[Read], layers: Sequence[int]) -> list[Tensor]:
        """For each read, [positions, layers, width]. Layer k is the output of the k-th block."""
        batch, deepest = self._batch(reads), max(layers)
        found: dict[int, Tensor] = {}

        def keep(layer: int, _block: nn.Module, _inputs: Any, output: Any) -> None:
            states = output[0] if isinstance(output, tuple) else output
            found[layer] = batch.picked(states)
            if layer == deepest:
                raise _DeepEnough

        with ExitStack() as hooks, self._last_block_where_read(deepest, batch), suppress(_DeepEnough):
            for layer in set(layers):
                hooks.enter_context(self.blocks[layer - 1].register_forward_hook(partial(keep, layer)))
            self.model(**batch.inputs, use_cache=False)
        return _by_read(torch.stack([found[layer] for layer in layers], dim=1)[batch.inverse], reads)

    def pooled_states(self, reads: Sequence[Read], wanted: Sequence[Pooled]) -> list[Tensor]:
        """Each as [positions, width], with one position if it is pooled."""
        layers = sorted({one.layer for one in wanted})
        states, found = self.hidden_states(reads, layers), []
        for one in wanted:
            part = states[one.read][-one.length :, layers.index(one.layer)]
            if one.pooling == "mean":
                part = part.mean(dim=0, keepdim=True, dtype=torch.float32)
            found.append(part.amax(dim=0, keepdim=True) if one.pooling == "max" else part)
        return found

    def generate(
        self,
        prompts: Sequence[Array],
        seeds: Sequence[int],
        stop_tokens: Sequence[int],
        max_new_tokens: int,
        temperature: float,
    ) -> list[Array]:
        self._pack_if_repaid(passes_to_come=max_new_tokens)
        return generation.generate(self, prompts, seeds, stop_tokens, max_new_tokens, temperature)

    def logprobs(self, reads: Sequence[Read], targets: Sequence[Array]) -> list[Tensor]:
        """For each read, the float32 log-probability that each position is followed by its target token."""
        batch = self._batch(reads)
        logits = self._distinct_logits(batch)
        wanted = torch.as_tensor(np.concatenate(targets), dtype=torch.long, device=logits.device)
        return _by_read(logits.log_softmax(dim=-1)[batch.inverse, wanted], reads)

    def final_states(self, reads: Sequence[Read]) -> list[Tensor]:
        """For each read, [positions, width] as the output head would get it, for another head to read."""
        batch, found = self._batch(reads), []

        def keep(_head: nn.Module, inputs: tuple[Tensor, ...]) -> None:
            found.append(batch.picked(inputs[0]))
            raise _DeepEnough

        hook = self.model.get_output_embeddings().register_forward_pre_hook(keep)
        with hook, self._last_block_where_read(len(self.blocks), batch), suppress(_DeepEnough):
            self.model(**batch.inputs, use_cache=False)
        return _by_read(found[0][batch.inverse], reads)

    def logits(self, tokens: Array, positions: Array, attend: tree_attention.Attend, read: Array) -> Tensor:
        """Float32 [read, vocabulary] from one flat run of tokens, in which `attend` decides what each sees."""
        batch = self._reading(self._flat_inputs(tokens, positions, attend), read)
        return self._distinct_logits(batch)[batch.inverse]

    def _distinct_logits(self, batch: _Batch) -> Tensor:
        def only_where_read(_head: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
            return batch.picked(inputs[0])[None].float()

        # Hooking the head, not calling it, keeps whatever the model does to its logits afterwards.
        head = self.model.get_output_embeddings()
        with head.register_forward_pre_hook(only_where_read), self._last_block_where_read(len(self.blocks), batch):
            return self.model(**batch.inputs, use_cache=False).logits[0].to(batch.inverse.device)

    def _batch(self, reads: Sequence[Read]) -> _Batch:
        if self.shares_prefixes:
            tree = PrefixTree.of([read.ids for read in reads])
            flat = [path[read.positions] for path, read in zip(tree.paths, reads, strict=True)]
            inputs = self._flat_inputs(tree.tokens, tree.positions, tree_attention.TreeAttention(tree))
        else:
            # Padding comes after everything that is read, so it reaches neither attention nor a recurrent state.
            rows = padded_on_the_right([read.ids for read in reads])
            flat = [row * rows.shape[1] + read.positions for row, read in enumerate(reads)]
            ids = torch.as_tensor(rows, dtype=torch.long, device=self.model.device)
            inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
        return self._reading(inputs, np.concatenate(flat))

    def _flat_inputs(self, tokens: Array, positions: Array, attend: tree_attention.Attend) -> dict[str, Any]:
        device = self.model.device
        return {
            "input_ids": torch.as_tensor(tokens[None], device=device),
            "position_ids": torch.as_tensor(positions[None], device=device),
            # Any 4-D mask keeps the model from building a square one, which the tree has no use for.
            "attention_mask": torch.ones((1, 1, 1, 1), dtype=torch.bool, device=device),
            "tree_attention": attend,
        }

    def _reading(self, inputs: dict[str, Any], read: Array) -> _Batch:
        self.tokens_computed += inputs["input_ids"].numel()
        self._passes += 1
        self._pack_if_repaid()
        on_device = partial(torch.as_tensor, device=self.model.device)
        return _Batch(inputs, *map(on_device, np.unique(read, return_inverse=True)))

    def _pack_if_repaid(self, passes_to_come: int = 0) -> None:
        if self._may_pack and packing.repays(self.tokens_computed, self._passes + passes_to_come):
            start_packing(self.model)
            self._may_pack = False

    @contextmanager
    def _last_block_where_read(self, layer: int, batch: _Batch) -> Iterator[None]:
        """No token looks at the last block's output, so only its keys and values are needed at every position."""
        length = batch.inputs["input_ids"].shape[1]
        # Activation checkpointing runs a block again after the hooks are gone, and must see the same shapes.
        runs_again = torch.is_grad_enabled() and self.model.is_activation_checkpointing
        if not self.shares_prefixes or runs_again or len(batch.distinct) == length:
            yield
            return

        def gather(_part: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
            return inputs[0][:, batch.distinct.to(inputs[0].device)]

        def scatter(_part: nn.Module, _inputs: Any, output: Tensor) -> Tensor:
            return output.new_zeros((1, length, output.shape[-1])).index_copy_(
                1, batch.distinct.to(output.device), output
            )

        with ExitStack() as hooks:
            for name, part in self.blocks[layer - 1].named_modules():
                if name in _ONLY_FOR_OWN_POSITION:
                    hooks.enter_context(part.register_forward_pre_hook(gather))
                    hooks.enter_context(part.register_forward_hook(scatter))
            yield


def _by_read(values: Tensor, reads: Sequence[Read]) -> list[Tensor]:
    return list(values.split([len(read.positions) for read in reads]))


def decoder_blocks(model: Any) -> tuple[str, list[nn.Module]]:
    """With the name of their list."""
    depth = model.config.get_text_config().num_hidden_layers
    for name, module in model.named_modules():
        if isinstance(module, nn.ModuleList) and len(module) == depth and "vis" not in name and "audio" not in name:
            return name, list(module)
    raise ValueError(f"found no list of {depth} decoder blocks")
