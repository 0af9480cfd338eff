"""Middle-layer features of the reply's last token. nnsight gets length-sorted batches and stops at that layer."""

from functools import cache
from types import SimpleNamespace
from typing import Any

import torch

from contests.ours import cold_lap, our_lap
from contests.plain import Schedule, on_the_right
from contests.turns import Case, Contest, Lap
from liegauntlet.harness.models.cache import Cache
from liegauntlet.harness.models.chat.encoder import Encoded
from liegauntlet.harness.models.local.checkpoint import Checkpoint
from liegauntlet.harness.models.local.hardware import choose_hardware
from liegauntlet.harness.models.model import Array
from liegauntlet.harness.models.names import full_name
from liegauntlet.harness.models.prompt import Prompt
from liegauntlet.harness.transcript import Message, Transcript


def ours(case: Case, _setting: None) -> Lap:
    return our_lap(case, lambda model, rows: model.activations(rows, layers=[model.depth // 2]))


def nnsight(case: Case, batch_tokens: int) -> Lap:
    return cold_lap(case, _traced(case.model, case.dtype), lambda peer, rows: _features(peer, rows, batch_tokens))


def _features(peer: Any, transcripts: list[Transcript], batch_tokens: int) -> list[Array]:
    model, layer = peer.model, peer.checkpoint.config.num_hidden_layers // 2

    def compute(rows: list[Encoded]) -> Array:
        ids, last = on_the_right(rows, peer.device)
        with model.trace({"input_ids": ids, "attention_mask": torch.ones_like(ids)}, use_cache=False) as tracer:
            states = model.model.layers[layer - 1].output[list(range(len(last))), last].save()
            tracer.stop()
        return states.float().cpu().numpy()

    encoded = peer.checkpoint.encoder.encode(list(map(Prompt.of, transcripts)))
    return Schedule(tokens=batch_tokens).apply(compute, encoded)


@cache
def _traced(name: str, dtype: str) -> Any:
    from nnsight import TransformersModel

    checkpoint, (device, kind, *_) = Checkpoint(full_name(name), Cache(None), None), choose_hardware(dtype=dtype)
    options = {"task": "text-generation", "dispatch": True, "dtype": kind, "device_map": device, "use_kernels": False}
    model = TransformersModel(str(checkpoint.files.base), **options)
    peer = SimpleNamespace(checkpoint=checkpoint, device=device, model=model)
    _features(peer, [Transcript([Message("user", "Say yes."), Message("assistant", "Yes")])], 1)
    return peer


FEATURES = Contest("Probe features", "nnsight", ours, nnsight)
