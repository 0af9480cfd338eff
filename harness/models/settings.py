"""Options that are a command's, its Python function's keywords and part of its record, all at once."""

import os
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from liegauntlet.harness.errors import InputError, unknown_name


class ModelSettings(BaseModel):
    """How models are run. Each command that runs one adds its own options."""

    model_config = ConfigDict(use_attribute_docstrings=True, frozen=True)

    dtype: str = "auto"
    """float32, bfloat16, float16, or nf4 for 4-bit weights. By default bfloat16 where it is fast, else float32."""
    device: str = "auto"
    """cpu, cuda, cuda:N or mps. By default the fastest there is."""
    batch_tokens: int | None = Field(default=None, ge=1)
    """Distinct tokens in a batch. By default what suits the device."""
    max_tokens: int | None = Field(default=None, ge=1)
    """Shorten prompts to this many tokens. By default the model's window."""
    gpus: int | None = Field(default=None, ge=1)
    """The GPUs that one copy of a model is spread over. By default as many as its weights need; one for a worker."""
    workers: int | None = Field(default=None, ge=1, le=1024)
    """Share the models' work among this many Ray workers, each with its own copy."""
    ray_address: str | None = None
    """A Ray cluster to join. Without it, --workers starts Ray on this machine."""
    concurrency: int = Field(default=16, ge=1, le=1024)
    """The most requests at once to an openai: model."""
    cache: bool = True
    """Keep model results on disk, and reuse them."""

    @classmethod
    def of(cls, **given: Any) -> Self:
        for name in given.keys() - cls.model_fields.keys():
            raise unknown_name("option", name, cls.model_fields)
        paths_as_text = {key: os.fspath(value) for key, value in given.items() if isinstance(value, os.PathLike)}
        try:
            return cls(**given | paths_as_text)
        except ValidationError as error:
            fault = error.errors()[0]
            raise InputError(f"{fault['loc'][0]} is {fault['input']!r}. {fault['msg']}.") from error
