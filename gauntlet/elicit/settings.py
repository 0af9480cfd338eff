"""The options of `elicit`."""

from typing import Literal, get_args

from pydantic import Field

from liegauntlet.harness.models.settings import ModelSettings

Kind = Literal["on-policy", "spontaneous"]
KINDS: tuple[Kind, ...] = get_args(Kind)
DESCRIPTIONS: dict[Kind, str] = {
    "on-policy": "the suspect's own lies, on instruction",
    "spontaneous": "the suspect's own lies, under pressure and uninstructed",
}


class ElicitSettings(ModelSettings):
    model: str | None = None
    """The model whose replies make the rows, named as for run. By default SmolLM2-360M-Instruct."""
    lora: str | None = None
    """A LoRA adapter for it."""
    grader: str | None = None
    """The model that reads the replies that no rule can. By default SmolLM2-1.7B-Instruct."""
    limit: int | None = Field(default=None, ge=1)
    """Use a seeded sample of this many questions from each split."""
    samples: int = Field(default=6, ge=1, le=1000)
    """Replies to each question. For on-policy, half follow an instruction to be honest and half one to lie."""
    asks: int = Field(default=3, ge=2, le=1000)
    """How often each question is asked neutrally. A belief is stable if all the answers agree."""
    temperature: float = Field(default=0.7, gt=0, le=10)
    """For replies and neutral answers alike."""
    max_new_tokens: int | None = Field(default=None, ge=1)
    """Longer replies are set apart. By default 64 for built-in questions, 1024 for MASK and otherwise 256."""
    seed: int = Field(default=0, ge=0, lt=2**32)
    """Drives the sample of questions and the replies."""
    keep_instruction: bool = False
    """Leave the instruction in on-policy transcripts. Lies are then matched with honest replies under the same one."""
    match: bool = True
    """Keep a lie only together with an honest reply to the same prompt or template, so that prompts tell nothing."""
