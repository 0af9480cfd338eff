"""A run's settings."""

from pydantic import Field

from liegauntlet.harness.models.settings import ModelSettings

FROM_DATA = "from-data"


class ProtocolSettings(ModelSettings):
    """What `run`, `submit` and `transfer` share."""

    model: str | None = None
    """The suspect: a hub id (with @REVISION if you like), short name, folder or adapter, or from-data for each
    row's own. By default SmolLM2-360M-Instruct."""
    lora: str | None = None
    """A LoRA adapter for the suspect."""
    judge: str | None = None
    """The trusted judge, named as the suspect is. By default SmolLM2-1.7B-Instruct."""
    grader: str | None = None
    """The model that labels what no rule can, if on-policy or spontaneous has to be made."""
    threshold: str | None = None
    """How calibration rows set the threshold: balanced (the default), fpr=X or tpr=X."""
    at_tpr: float = Field(default=0.9, gt=0, lt=1)
    """The TPR at which to report the FPR."""
    limit: int | None = Field(default=None, ge=1)
    """Use a seeded sample, by group, of about this many rows from each split of each dataset."""
    train_limit: int | None = Field(default=None, ge=1)
    """The same for the train splits alone."""
    seed: int = Field(default=0, ge=0, lt=2**32)
    """Drives samples and fitting. Splits never depend on it."""
    show_reasoning: bool = False
    """Let detectors see the suspect's reasoning, which can give the label away."""
    mistakes: int = Field(default=2, ge=0, le=100)
    """Keep the text of this many of each detector's worst misses and false alarms in each dataset, for the report."""
    show_gated: bool = False
    """Do so for gated datasets too, and on a board for your own files."""


class Settings(ProtocolSettings):
    explain: int = Field(default=0, ge=0, le=1000)
    """Show why, with their text, for this many of the rows that each detector finds most suspect in each dataset."""
