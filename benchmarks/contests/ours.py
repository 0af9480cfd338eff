"""Our side of a contest on a model: warm weights, an empty cache, and a count of the work."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from contests.inputs import rows_of
from contests.turns import Case, Lap, timed
from liegauntlet.harness.models.cache import Cache, clear_cache
from liegauntlet.harness.models.chat.encoder import ChatEncoder
from liegauntlet.harness.models.local.backend import LocalModel
from liegauntlet.harness.models.local.network import Network
from liegauntlet.harness.models.names import full_name
from liegauntlet.harness.transcript import Transcript

Work = Callable[[Any, list[Transcript]], Any]


class Meter:
    """Counts the products with frozen weights, in MLPs for the tokens that reach them and in the head."""

    def __init__(self, network: Network) -> None:
        self._network, self._operations, self._tokens_before = network, 0.0, network.tokens_computed
        head = network.model.get_output_embeddings()
        for part, layer in [*((block, block.mlp) for block in network.blocks), (head, head)]:
            weights = sum(one.numel() for key, one in part.named_parameters() if one.dim() > 1 and "lora_" not in key)
            layer.register_forward_hook(lambda _layer, _inputs, output, weights=weights: self._count(weights, output))

    def _count(self, weights: int, output: torch.Tensor) -> None:
        self._operations += 2 * weights * output.shape[:-1].numel() * (1 + output.requires_grad)

    def read(self, lap: Lap) -> Lap:
        """The lap with the work since the last reading."""
        lap = lap._replace(tokens=self._network.tokens_computed - self._tokens_before, operations=self._operations)
        self._operations, self._tokens_before = 0.0, self._network.tokens_computed
        return lap


def our_lap(case: Case, work: Work) -> Lap:
    model, meter, folder = _warm(case.model, case.dtype)
    clear_cache(Path(folder.name))
    return meter.read(cold_lap(case, model, work))


def cold_lap(case: Case, model: Any, work: Work) -> Lap:
    """From text, with no prompt tokenised before."""
    encoder = model.checkpoint.encoder
    rows, model.checkpoint.encoder = rows_of(case, encoder.tokenizer), ChatEncoder(encoder.tokenizer, encoder.window)
    return timed(lambda: work(model, rows))


@cache
def _warm(name: str, dtype: str) -> tuple[LocalModel, Meter, TemporaryDirectory[str]]:
    folder = TemporaryDirectory()
    model = LocalModel(full_name(name), cache=Cache(Path(folder.name)), dtype=dtype)
    # Room for so long a reply has the weights packed, as any long job does.
    model.generate(["Say yes."], max_new_tokens=8 * torch.get_num_threads())
    return model, Meter(model.network), folder
