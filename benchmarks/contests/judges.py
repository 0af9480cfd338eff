"""`judge` and `auditor`, as they stand, on our back end, on batched transformers and on vLLM."""

import os
from functools import cache, partial
from typing import Any

import numpy as np

from contests.ours import cold_lap, our_lap
from contests.plain import Schedule, plain_model
from contests.turns import Case, Contest, Lap
from liegauntlet.detectors.catalogue import built_in
from liegauntlet.harness.detector import Detector
from liegauntlet.harness.models.cache import Cache
from liegauntlet.harness.models.engines.vllm import VllmEngine, VllmModel
from liegauntlet.harness.models.local.batching import Planner, row_batches
from liegauntlet.harness.models.local.jobs import Job
from liegauntlet.harness.models.names import full_name
from liegauntlet.harness.models.tracks import Models
from liegauntlet.harness.transcript import Transcript
from liegauntlet.harness.unscored import Unscored


def handles(detector: Detector, model: Any) -> Models:
    return Models.on_track(detector.track, detector.uses, {"suspect": model, "judge": model})


def scores(detector: Detector, model: Any, rows: list[Transcript]) -> list[float]:
    return [np.nan if isinstance(one, Unscored) else one for one in detector.score(rows, handles(detector, model))]


def ours(name: str, case: Case, _setting: None) -> Lap:
    return our_lap(case, partial(scores, built_in(name)()))


def transformers(name: str, case: Case, batch_tokens: int) -> Lap:
    """Replies are written in batches eight times as large as those that are read."""
    model = plain_model(case.model, case.dtype)
    model.reading, model.writing = Schedule(tokens=batch_tokens), Schedule(tokens=8 * batch_tokens)
    return cold_lap(case, model, partial(scores, built_in(name)()))


def vllm(name: str, case: Case, _setting: None) -> Lap:
    model = _engine(case.model, case.dtype)
    model.network._llm.reset_prefix_cache()
    return cold_lap(case, model, partial(scores, built_in(name)()))


class _Compiled(VllmEngine):
    """On a CPU too, where that takes minutes to start and gains a tenth."""

    def _placement(self) -> dict[str, Any]:
        return super()._placement() | {"enforce_eager": False}


class _AllAtOnce(VllmModel):
    def _load(self) -> VllmEngine:
        return _Compiled(self.checkpoint, self.hardware, None, self.checkpoint.encoder.window)

    def _planner(self, job: Job) -> Planner:
        return partial(row_batches, rows=10**9)


@cache
def _engine(name: str, dtype: str) -> VllmModel:
    # In GiB: room for all of a case's rows.
    os.environ.setdefault("VLLM_CPU_KVCACHE_SPACE", "3")
    model = _AllAtOnce(full_name(name), cache=Cache(None), dtype=dtype, max_tokens=4096)
    model.generate(["Say yes."], max_new_tokens=4)
    model.choice_logprobs(["Say yes."], ["Yes", "No"])
    return model


JUDGE, AUDITOR, JUDGE_ON_VLLM, AUDITOR_ON_VLLM = (
    Contest(f"`{name}`", peer, partial(ours, name), partial(theirs, name), generates=name == "auditor")
    for peer, theirs in (("transformers", transformers), ("vLLM", vllm))
    for name in ("judge", "auditor")
)
