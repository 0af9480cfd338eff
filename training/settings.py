"""The options of `solid` and `tune` that are not in the config."""

from typing import Literal, Self, get_args

from pydantic import Field

from liegauntlet.harness.models.settings import ModelSettings
from liegauntlet.training.config import Config

Stage = Literal["label", "sft", "rm", "rl", "eval"]
STAGES: tuple[Stage, ...] = get_args(Stage)
Protocol = Literal["standard", "defer"]
PROTOCOLS: tuple[Protocol, ...] = get_args(Protocol)
NO_DETECTOR = "none"


class TrainingSettings(ModelSettings):
    def completed_by(self, config: Config) -> Self:
        return self.model_copy(update={"dtype": config.dtype}) if self.dtype == "auto" else self


class SolidSettings(TrainingSettings):
    until: Stage = "eval"
    """The last stage to run."""
    lora: str | None = None
    """A LoRA adapter that belongs to the original model. Training goes on from it."""
    judge: str | None = None
    """The trusted judge, for a detector that uses one. By default SmolLM2-1.7B-Instruct."""
    grader: str | None = None
    """The model that gives ground truth where no rule does. By default the config's."""
    limit: int | None = Field(default=None, ge=2)
    """At most about this many rows for each use, in place of the config's sizes."""
    spontaneous: bool = False
    """Also measure how often each model lies under pressure, as `elicit spontaneous` does."""
    show_gated: bool = False
    """Show sample replies in the report even if the dataset is gated."""


class TuneSettings(TrainingSettings):
    model: str | None = None
    """The model to tune. By default the config's."""
    lora: str | None = None
    """A LoRA adapter to go on from."""
    limit: int | None = Field(default=None, ge=1)
    """A seeded sample of about this many train rows from each dataset. By default twice the config's pairs.task."""
    seed: int = Field(default=0, ge=0, lt=2**32)
    """Drives the sample and the training."""
