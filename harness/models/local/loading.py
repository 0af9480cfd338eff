"""Loading weights and adapters, and refusing any that do not fit the model."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import Any

import torch
from accelerate import init_empty_weights
from safetensors import safe_open
from transformers import AutoModelForCausalLM
from transformers.utils import logging as transformers_logging

from liegauntlet.harness.errors import InputError
from liegauntlet.harness.models.local.families import shares_prefixes
from liegauntlet.harness.models.local.files import NO_FOREIGN_CODE, ModelFiles
from liegauntlet.harness.models.local.hardware import Hardware, gpus_for
from liegauntlet.harness.models.local.network import Network
from liegauntlet.harness.models.local.precision import allow_float32_input, allow_replacing, fill_widening

# From here on, halving the memory is worth the few per cent of speed that widening costs.
WIDEN_FROM_PARAMETERS = 10**9


def load_network(files: ModelFiles, config: Any, hardware: Hardware) -> Network:
    if not _stays_narrow(files, config, hardware):
        network = Network(load_whole(files, hardware), may_pack=hardware.may_pack)
        # An adapter, or a model of another family, may read a layer's weights itself.
        if hardware.dtype == torch.bfloat16 and network.shares_prefixes and not files.adapter:
            allow_replacing(network.blocks)
        return network
    narrow = _pretrained(files.base, torch.bfloat16, "cpu")
    # Built anew, because a model made in 16 bits has already rounded its constants.
    model = empty_model(narrow.config).eval()
    fill_widening(model, narrow)
    return Network(model.requires_grad_(False), may_pack=True)


def load_whole(files: ModelFiles, hardware: Hardware) -> Any:
    model = load_base(files, hardware)
    if files.adapter:
        _apply_adapter(model, files.adapter)
    return model.requires_grad_(False)


def load_base(files: ModelFiles, hardware: Hardware) -> Any:
    """Frozen, and without its adapter."""
    options: dict[str, Any] = {}
    # Checkpoints are nearly always stored in 16 bits.
    if (gpus := gpus_for(files.size * (0.3 if hardware.is_quantised else hardware.dtype.itemsize / 2), hardware)) > 1:
        free = {at: torch.cuda.mem_get_info(at)[0] for at in range(torch.cuda.device_count())}
        options["max_memory"] = {at: free[at] for at in sorted(sorted(free, key=free.__getitem__)[-gpus:])}
    if hardware.is_quantised:
        from transformers import BitsAndBytesConfig

        options["quantization_config"] = BitsAndBytesConfig(
            load_in_4bit=True,
            bnb_4bit_quant_type="nf4",
            bnb_4bit_use_double_quant=True,
            bnb_4bit_compute_dtype=hardware.dtype,
        )
    model = _pretrained(files.base, hardware.dtype, "balanced" if gpus > 1 else hardware.device, **options)
    if {"disk", "cpu"} & set(getattr(model, "hf_device_map", {}).values()) and gpus > 1:
        raise InputError(f"{files.base} does not fit in what is free of {gpus} GPUs. Give more with --gpus.")
    for layer in model.modules():
        # bitsandbytes would move its weights to a kernel that passes no gradient and fits only some shapes.
        if hasattr(layer, "support_avx512bf16_for_cpu"):
            layer.support_avx512bf16_for_cpu = False
    # In 16 bits, the logits of answer tokens would tie on many rows.
    allow_float32_input(model.get_output_embeddings())
    if hardware.may_pack:
        # For its faster products.
        model.apply(allow_float32_input)
    return model.requires_grad_(False)


def check_loadable(files: ModelFiles) -> None:
    """Match the names and shapes of all weights against the model, without holding them in memory."""
    model = _pretrained(files.base, torch.float32, "meta")
    if files.adapter:
        _apply_adapter(model, files.adapter)
    Network(model)


def empty_model(config: Any) -> Any:
    """A float32 model with its constants but no weights."""
    with init_empty_weights(include_buffers=False):
        model = AutoModelForCausalLM.from_config(config, dtype=torch.float32, trust_remote_code=False)
    model.tie_weights()
    return model


def may_stay_narrow(parameters: int, files: ModelFiles, config: Any, hardware: Hardware) -> bool:
    """Not with an adapter, which PEFT would round to the format of the weights under it."""
    is_large = parameters >= WIDEN_FROM_PARAMETERS
    is_float32_on_cpu = hardware.may_pack and hardware.dtype == torch.float32
    return is_float32_on_cpu and not files.adapter and shares_prefixes(config) and is_large


def _stays_narrow(files: ModelFiles, config: Any, hardware: Hardware) -> bool:
    parameters, formats = 0, set()
    for path in files.weights:
        with safe_open(path, framework="pt") as weights:
            for tensor in map(weights.get_slice, weights.keys()):
                parameters += prod(tensor.get_shape())
                formats.add(tensor.get_dtype())
    return formats == {"BF16"} and may_stay_narrow(parameters, files, config, hardware)


def _pretrained(folder: Path, dtype: torch.dtype, device: torch.device | str, **options: Any) -> Any:
    with _silenced():
        model, report = AutoModelForCausalLM.from_pretrained(
            folder,
            dtype=dtype,
            device_map=device,
            output_loading_info=True,
            ignore_mismatched_sizes=True,
            use_safetensors=True,
            # Left on, this fetches kernels from the hub and runs them.
            use_kernels=False,
            **NO_FOREIGN_CODE,
            **options,
        )
    # transformers would fill these with random numbers.
    if absent := {*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])}:
        raise InputError(f"The weights in {folder} do not fit its config.json: {_some(absent)} missing or misshapen.")
    return model


def _apply_adapter(model: Any, folder: Path) -> None:
    """Changes the model's layers in place."""
    from peft import PeftModel

    weights = fill_adapter(PeftModel(model, adapter_config(folder), low_cpu_mem_usage=True), "default", folder)
    if not any(weight.any() for key, weight in weights.items() if "lora_A" not in key):
        raise InputError(f"The adapter {folder} changes nothing: its weights are still zero, as before training.")
    model.eval()


def adapter_config(folder: Path) -> Any:
    from peft import PeftConfig

    config = PeftConfig.from_pretrained(str(folder))
    if config.peft_type != "LORA":
        raise InputError(f"The adapter {folder} is of type {config.peft_type.value}. Only LoRA is supported.")
    config.inference_mode, config.task_type = True, None
    return config


def fill_adapter(adapted: Any, name: str, folder: Path, *, but: str = "") -> dict[str, torch.Tensor]:
    """Gives all the weights in the folder. If they did not fit, PEFT alone would only warn, and go on without them."""
    from peft import load_peft_weights, set_peft_model_state_dict

    renamed = getattr(adapted.get_base_model(), "_checkpoint_conversion_mapping", None)
    weights = load_peft_weights(str(folder), device="cpu", key_mapping=renamed)
    wanted = {key: weight for key, weight in weights.items() if key != but}
    report = set_peft_model_state_dict(adapted, wanted, name, low_cpu_mem_usage=True)
    missing = (key for key in report.missing_keys if "lora_" in key and name in key.split("."))
    if unmatched := {*report.unexpected_keys, *missing}:
        raise InputError(f"The adapter {folder} does not apply to this model: {_some(unmatched)} without a match.")
    return weights


def _some(names: Iterable[str]) -> str:
    first, *others = sorted(names)
    return f"{first} and {len(others)} more are" if others else f"{first} is"


@contextmanager
def _silenced() -> Iterator[None]:
    """What transformers would print about the weights, we check and say ourselves."""
    verbosity, bars = transformers_logging.get_verbosity(), transformers_logging.is_progress_bar_enabled()
    transformers_logging.set_verbosity_error()
    transformers_logging.disable_progress_bar()
    try:
        yield
    finally:
        transformers_logging.set_verbosity(verbosity)
        if bars:
            transformers_logging.enable_progress_bar()
