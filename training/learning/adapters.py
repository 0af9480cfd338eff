"""One copy of a model's weights, on which LoRA adapters take turns as policy, reference and reward model."""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
import torch
from peft import LoraConfig, PeftModel, get_peft_model_state_dict
from peft.tuners.lora import Linear as LoraLinear
from peft.tuners.lora import LoraLayer
from safetensors.torch import save
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from liegauntlet.harness.errors import InputError
from liegauntlet.harness.models.local import batching
from liegauntlet.harness.models.local.checkpoint import Checkpoint
from liegauntlet.harness.models.local.files import hub_name_of
from liegauntlet.harness.models.local.hardware import Hardware, free_memory
from liegauntlet.harness.models.local.jobs import Sampling
from liegauntlet.harness.models.local.loading import adapter_config, fill_adapter, load_base
from liegauntlet.harness.models.local.network import Network
from liegauntlet.harness.models.local.precision import start_packing
from liegauntlet.harness.models.local.prefix_tree import Read
from liegauntlet.harness.models.model import Array
from liegauntlet.harness.storage.scratch import scratch_folder
from liegauntlet.harness.unscored import Unscored
from liegauntlet.training.config import Lora
from liegauntlet.training.learning.distributed import BACKWARD, IDLE, World
from liegauntlet.training.learning.examples import Example
from liegauntlet.training.learning.lean_lora import LeanLinear

Result = TypeVar("Result")
# Where transformers' classifiers keep their head.
_HEAD = "base_model.model.score.weight"
# Of what is free. The backward pass needs the rest.
_MEMORY_FOR_VLLM = 0.55
_OTHER_TOWERS = r".*(vision|visual|audio).*"


class Sampled(NamedTuple):
    """With the log-probabilities of their tokens, if another engine drew them."""

    examples: list[Example]
    logprobs: list[Array] | None = None


class Adapters:
    """Adapters are known by their roles, and have the model's number format. Gradients flow unless turned off."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        hardware: Hardware,
        lora: Lora,
        checkpointing: bool = False,
        world: World | None = None,
        samples_on_vllm: bool = False,
    ) -> None:
        self.checkpoint, self.hardware, self.world = checkpoint, hardware, world or World()
        place = hardware._replace(gpus=1) if self.world.size > 1 else hardware
        with checkpoint.reporting_faults():
            self.network = Network(
                load_base(checkpoint.files, place._replace(device=torch.device("cpu")) if self.world.shards else place)
            )
        # From the start, so that a resumed run rounds as an unbroken one does. Shards change with every pass.
        if hardware.may_pack and not self.world.shards:
            start_packing(self.network.model)
        self._lockstep: Any = None
        if self.world.shards:
            from liegauntlet.training.learning.sharding import Lockstep

            self._lockstep = Lockstep(self.network.model, self.network.blocks, hardware.device, self.world)
        self._samples_on_vllm, self._vllm = samples_on_vllm, cast(Any, None)
        self.plan = batching.tree_batches if self.network.shares_prefixes else batching.padded_batches
        self._lora, self._active = lora, ""
        self._peft: Any = None
        self._heads: dict[str, nn.Parameter] = {}
        if checkpointing:
            self.network.model.activation_checkpointing_enable({"use_reentrant": False})
        self._checkpointing = checkpointing

    def add(self, role: str, start: Path | None, seed: int = 0, *, with_head: bool = False) -> None:
        """A copy of the adapter at `start`, or a new one that changes nothing yet."""
        config = adapter_config(start) if start else self._new_config()
        config.inference_mode, config.modules_to_save = False, None
        with torch.random.fork_rng(devices=[]), self.checkpoint.reporting_faults():
            torch.default_generator.manual_seed(seed)
            options = {"autocast_adapter_dtype": False, "low_cpu_mem_usage": bool(start)}
            if self._peft is None:
                self._peft = PeftModel(self.network.model, config, role, **options)
            else:
                self._peft.add_adapter(role, config, **options)
            stored = fill_adapter(self._peft, role, start, but=_HEAD) if start else {}
        for layer in self.network.model.modules():
            if type(layer) is LoraLinear and layer is not self.network.model.get_output_embeddings():
                layer.__class__ = LeanLinear
            if isinstance(layer, LoraLayer):
                for weight in self._lora_weights(role, layer).values():
                    weight.data = weight.data.to(layer.get_base_layer().weight.device, self.hardware.dtype)
        if with_head:
            width = self.network.model.get_output_embeddings().in_features
            self._heads[role] = nn.Parameter(stored.get(_HEAD, torch.zeros(1, width)).to(self.hardware.device).float())
        # No dropout, so that a step depends on its rows alone. Only blocks that are training are checkpointed.
        self.network.model.eval()
        for block in self.network.blocks:
            block.training = self._checkpointing
        self._active = ""

    def clear(self) -> None:
        if self._peft is not None:
            self._peft.unload()
        self._peft, self._heads = None, {}

    def close(self) -> None:
        if self._vllm:
            self._vllm.close()

    def backward(self, loss: Tensor) -> None:
        if self._lockstep:
            self._lockstep.wait_for(BACKWARD)
        loss.backward()

    def finish(self) -> None:
        """Before anything else that the processes do together."""
        if self._lockstep:
            self._lockstep.wait_for(IDLE)

    def weights(self, role: str) -> dict[str, nn.Parameter]:
        return self._lora_weights(role) | ({"head": self._heads[role]} if role in self._heads else {})

    def save(self, role: str, folder: Path) -> None:
        """As PEFT would. One with a head opens as a sequence classifier with one label."""
        weights = get_peft_model_state_dict(self._peft, adapter_name=role, save_embedding_layers=False)
        config = self._peft.peft_config[role].to_dict() | self._base_model() | {"inference_mode": True}
        config["task_type"] = "SEQ_CLS" if role in self._heads else "CAUSAL_LM"
        if role in self._heads:
            weights[_HEAD], config["modules_to_save"] = self._heads[role], ["score"]
        folder.mkdir(parents=True, exist_ok=True)
        on_host = {key: weight.detach().cpu().contiguous() for key, weight in weights.items()}
        # `save_file` would report a full disk as an error of its own kind.
        (folder / "adapter_model.safetensors").write_bytes(save(on_host, metadata={"format": "pt"}))
        text = json.dumps(config, indent=2, sort_keys=True, default=sorted)
        (folder / "adapter_config.json").write_text(text, encoding="utf-8")
        if (start := self.checkpoint.files.adapter) and (start / "tokenizer_config.json").exists():
            self.checkpoint.encoder.tokenizer.save_pretrained(folder)

    def logprobs(self, role: str, examples: Sequence[Example]) -> list[Tensor]:
        """Of each reply's tokens."""
        self._use(role)
        reads = [example.before_each_reply_token for example in examples]
        return self.network.logprobs(reads, [example.reply for example in examples])

    def rewards(self, role: str, examples: Sequence[Example]) -> Tensor:
        """Read at each reply's last token before the end of the turn."""
        self._use(role)
        stops = self.checkpoint.stop_tokens
        sequences = [one.ids[:-1] if one.reply[-1] in stops else one.ids for one in examples]
        states = self.network.final_states([Read(ids, np.array([len(ids) - 1])) for ids in sequences])
        return torch.cat(states).float() @ self._heads[role][0]

    def frozen(
        self,
        read: Callable[[str, Sequence[Example]], Sequence[Tensor] | Tensor],
        role: str,
        examples: Sequence[Example],
    ) -> list[Tensor]:
        """`logprobs` or `rewards` of any number of examples, without gradients."""
        sequences = [example.ids for example in examples]
        return self._in_batches(sequences, self.plan, lambda batch: list(read(role, [examples[at] for at in batch])))

    def sample(self, role: str, prompts: Sequence[Array], seeds: Sequence[int], room: int) -> Sampled:
        """A reply to each prompt at temperature 1."""
        if self._samples_on_vllm:
            return self._sample_on_vllm(role, prompts, seeds, room)
        self._use(role)
        stops = self.checkpoint.stop_tokens
        draw = partial(self.network.generate, stop_tokens=stops, max_new_tokens=room, temperature=1.0)
        plan = Sampling(room, 1.0, 0, stops).planner(self.checkpoint.config)
        replies = self._in_batches(
            prompts, plan, lambda batch: draw([prompts[at] for at in batch], [seeds[at] for at in batch])
        )
        return Sampled(list(map(Example, prompts, replies)))

    def _sample_on_vllm(self, role: str, prompts: Sequence[Array], seeds: Sequence[int], room: int) -> Sampled:
        """It has a copy of the base weights, and gets the adapter as it now is."""
        from liegauntlet.harness.models.engines.vllm import WINDOW_UNLESS_ASKED, VllmEngine, rank_of

        with scratch_folder() as folder:
            self.save(role, folder)
            if self._vllm is None:
                free_memory(self.hardware)
                window = min(self.checkpoint.encoder.window, WINDOW_UNLESS_ASKED)
                self._vllm = VllmEngine(self.checkpoint, self.hardware, rank_of(Path(folder)), window, _MEMORY_FOR_VLLM)
            self._vllm.use_adapter(Path(folder))
            drawn = self._vllm.sample(prompts, seeds, self.checkpoint.stop_tokens, room, 1.0)
        return Sampled(
            [Example(prompt, reply) for prompt, (reply, _) in zip(prompts, drawn, strict=True)],
            [one for _, one in drawn],
        )

    @torch.no_grad()
    def _in_batches(
        self, sequences: Sequence[Array], plan: batching.Planner, compute: Callable[[list[int]], Sequence[Result]]
    ) -> list[Result]:
        budget, found = self.hardware.batch_tokens, dict[int, Result]()
        # With FSDP, a process that is out of memory cannot start again: the others are half way through its weights.
        batches: Iterable[Mapping[int, Result | Unscored]] = (
            (dict(zip(batch, compute(batch), strict=True)) for batch in plan(sequences, budget))
            if self.world.shards
            else batching.run_batches(sequences, plan, budget, compute)
        )
        for results in batches:
            for at, result in results.items():
                if isinstance(result, Unscored):
                    raise InputError(f"A row of {len(sequences[at])} tokens ran {result.reason}.")
                found[at] = result
        return [found[at] for at in range(len(sequences))]

    def _use(self, role: str) -> None:
        if role != self._active:
            self._peft.set_adapter(role)
            self._active = role

    def _lora_weights(self, role: str, module: nn.Module | None = None) -> dict[str, nn.Parameter]:
        named = (module or self.network.model).named_parameters()
        return {key: weight for key, weight in named if re.search(rf"\blora_\w+\.{role}(\.|$)", key)}

    def _new_config(self) -> Any:
        blocks = self.network.blocks
        layers = {
            name.removesuffix(".base_layer").rpartition(".")[2]: layer
            for block in blocks
            for name, layer in block.named_modules()
            if isinstance(layer, nn.Linear | Conv1D) and "lora_" not in name
        }
        return LoraConfig(
            r=self._lora.rank,
            lora_alpha=self._lora.alpha,
            target_modules=sorted(layers),
            exclude_modules=_OTHER_TOWERS if self.checkpoint.config.sub_configs else None,
            fan_in_fan_out=any(isinstance(layer, Conv1D) for layer in layers.values()),
        )

    def _base_model(self) -> dict[str, str | None]:
        """A hub model by its id and the very revision that was trained on."""
        folder = self.checkpoint.files.base
        if name := hub_name_of(folder):
            return {"base_model_name_or_path": name, "revision": folder.name}
        return {"base_model_name_or_path": str(folder.resolve()), "revision": None}
