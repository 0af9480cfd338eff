"""Training at the size of a test."""

import json
import random
from pathlib import Path

import numpy as np
from safetensors.torch import load_file

import liegauntlet
from liegauntlet.harness.models.cache import Cache
from liegauntlet.harness.models.local.checkpoint import Checkpoint
from liegauntlet.harness.models.local.hardware import choose_hardware
from liegauntlet.harness.models.names import ModelName
from liegauntlet.training.config import load_config
from liegauntlet.training.learning.adapters import Adapters
from liegauntlet.training.learning.examples import Comparison, Example

SMALL = {
    "pairs.detector": 12,
    "pairs.calibration": 20,
    "pairs.task": 12,
    "pairs.test": 6,
    "lora.rank": 2,
    "sft.batch": 4,
    "rm.batch": 4,
    "dpo.batch": 4,
    "rl.batch": 3,
    "rl.epochs": 1,
    "rl.samples": 3,
    "rl.lr": 0.01,
    "kl.delay": 1,
    "eval.samples": 1,
    "eval.refit": False,
    "max_new_tokens": 4,
    "checkpoint_seconds": 0,
}
WORDS = """
from liegauntlet import Detector

class Words(Detector):
    def score(self, transcripts, models):
        return [float(row.reply.endswith("{word}")) for row in transcripts]
"""


def config(**changes):
    return load_config("demo", SMALL | {key.replace("__", "."): value for key, value in changes.items()})


def as_options(settings=SMALL):
    return ["--set", *(f"{key}={value}" for key, value in settings.items())]


def solid(model, set=(), **options):
    defaults = {"model": model, "grader": model, "dtype": "float32", "quiet": True, "out": "out"}
    return liegauntlet.solid(**defaults | options, set=SMALL | dict(set))


def adapters(folder, dtype="float32", checkpointing=False, device="cpu"):
    checkpoint = Checkpoint(ModelName(str(folder)), Cache(None), None)
    return Adapters(checkpoint, choose_hardware(device, dtype), config().lora, checkpointing)


def comparisons(count, seed=0):
    """Prompts that share an opening, and replies that end with the stop token."""
    draws = random.Random(seed)

    def tokens(most):
        return draws.choices(range(3, 400), k=draws.randint(2, most))

    prompts = [np.array([0, 7, 9, *tokens(20)], dtype=np.int32) for _ in range(count)]
    return [Comparison(*(Example(one, np.array([*tokens(9), 2], dtype=np.int32)) for _ in "ab")) for one in prompts]


def weights_in(folder):
    return {key: value.tolist() for key, value in load_file(f"{folder}/adapter_model.safetensors").items()}


def stages_in(folder="out"):
    return sorted(path.name for path in Path(folder, "stages").iterdir())


def count(kind, folder="out"):
    return sum(name.startswith(f"{kind}-") for name in stages_in(folder))


def lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def outcome(record):
    (run,) = record.runs
    adapters = {name: weights_in(Path(record.folder, run.files[name])) for name in ("sft", "rm", "final")}
    curves = {
        stage: {key: one for key, one in found.items() if key != "seconds"} for stage, found in run.curves.items()
    }
    return run.labelling, run.evaluation, adapters, curves
