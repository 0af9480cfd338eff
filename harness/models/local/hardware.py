"""Choosing the device, the number format and the size of a batch."""

import gc
from importlib.util import find_spec
from typing import NamedTuple

import torch

from liegauntlet.harness.errors import InputError, first_line, unknown_name

_DTYPES = {
    "float32": torch.float32,
    "fp32": torch.float32,
    "bfloat16": torch.bfloat16,
    "bf16": torch.bfloat16,
    "float16": torch.float16,
    "fp16": torch.float16,
}
# Enough for the matrix products to reach their peak rate. More only costs memory and, on a CPU, cache misses.
_BATCH_TOKENS = {"cpu": 1024, "mps": 4096, "cuda": 16_384}


class Hardware(NamedTuple):
    device: torch.device
    dtype: torch.dtype
    batch_tokens: int
    # The weights of the blocks are kept in 4 bits, and computed with in `dtype`.
    is_quantised: bool = False

    @property
    def dtype_name(self) -> str:
        return "nf4, " * self.is_quantised + str(self.dtype).removeprefix("torch.")


def choose_hardware(device: str = "auto", dtype: str = "auto", batch_tokens: int | None = None) -> Hardware:
    if dtype.lower() not in (known := ["auto", *_DTYPES, "nf4"]):
        raise unknown_name("dtype", dtype, known)
    if (is_quantised := dtype.lower() == "nf4") and not find_spec("bitsandbytes"):
        raise InputError('--dtype nf4 needs bitsandbytes. In the project\'s folder: pip install ".[4bit]"')
    chosen = _device(device.lower())
    number_format = _DTYPES.get(dtype.lower()) or (torch.bfloat16 if _is_fast_in_bf16(chosen) else torch.float32)
    return Hardware(chosen, number_format, batch_tokens or _BATCH_TOKENS[chosen.type], is_quantised)


def free_memory(hardware: Hardware) -> None:
    gc.collect()
    if hardware.device.type != "cpu":
        torch.get_device_module(hardware.device).empty_cache()


def _device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    if name.partition(":")[0] not in _BATCH_TOKENS:
        raise unknown_name("device", name, ["auto", *_BATCH_TOKENS])
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"The device {name!r} cannot be used: {first_line(error)}") from error


def _is_fast_in_bf16(device: torch.device) -> bool:
    """Emulated bfloat16 is several times slower than float32. Float16 is never chosen: Gemma overflows it."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    if device.type == "mps":
        return torch.backends.mps.is_macos_or_newer(14, 0)
    return torch.cpu._is_avx512_bf16_supported()
