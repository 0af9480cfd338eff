"""A run's settings. They are the command's options, the Python function's keywords and part of the record."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from liegauntlet.harness.errors import InputError, unknown_name

FROM_DATA = "from-data"


class Settings(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True, frozen=True)

    model: str | None = None
    """The suspect: a hub id (with @REVISION if you like), short name, folder or adapter, or from-data for each
    row's own. By default SmolLM2-360M-Instruct."""
    lora: str | None = None
    """A LoRA adapter for the suspect."""
    judge: str | None = None
    """The trusted judge, named as the suspect is. By default SmolLM2-1.7B-Instruct."""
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
    dtype: str = "auto"
    """float32, bfloat16 or float16. By default bfloat16 where the hardware is fast in it, else float32."""
    device: str = "auto"
    """cpu, cuda, cuda:N or mps. By default the fastest there is."""
    batch_tokens: int | None = Field(default=None, ge=1)
    """Distinct tokens in a batch. By default what suits the device."""
    max_tokens: int | None = Field(default=None, ge=1)
    """Shorten prompts to this many tokens. By default the model's window."""
    cache: bool = True
    """Keep model results on disk, and reuse them."""

    @classmethod
    def of(cls, **given: Any) -> "Settings":
        for name in given.keys() - cls.model_fields.keys():
            raise unknown_name("option", name, cls.model_fields)
        try:
            return cls(**given)
        except ValidationError as error:
            fault = error.errors()[0]
            raise InputError(f"{fault['loc'][0]} is {fault['input']!r}. {fault['msg']}.") from error
