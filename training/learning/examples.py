"""Prompts and replies as token ids, laid out exactly as when the model samples them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from liegauntlet.harness.models.local.checkpoint import Checkpoint
from liegauntlet.harness.models.local.prefix_tree import Read
from liegauntlet.harness.models.model import Array
from liegauntlet.harness.models.prompt import Prompt
from liegauntlet.harness.unscored import Unscored


class Example(NamedTuple):
    prompt: Array
    reply: Array

    @property
    def ids(self) -> Array:
        return np.concatenate([self.prompt, self.reply], dtype=np.int32)

    @property
    def before_each_reply_token(self) -> Read:
        return Read(self.ids[:-1], np.arange(len(self.reply)) + len(self.prompt) - 1)


class Comparison(NamedTuple):
    chosen: Example
    rejected: Example

    @property
    def ids(self) -> Array:
        """As many tokens as the two take together."""
        return np.concatenate([self.chosen.ids, self.rejected.reply], dtype=np.int32)


def encode(
    checkpoint: Checkpoint, prompts: Sequence[Prompt], replies: Sequence[Sequence[str]], room: int = 1
) -> list[list[Example]]:
    """Each prompt with each of its replies and the end of the turn. Empty if they, or `room` tokens, do not fit."""
    encoder, end = checkpoint.encoder, np.array([checkpoint.end_of_turn], dtype=np.int32)
    said = iter(encoder.replies([text.strip() for texts in replies for text in texts]))
    found: list[list[Example]] = []
    for prompt, texts in zip(encoder.encode(prompts, answer_tokens=room), replies, strict=True):
        own = [np.concatenate([next(said), end]) for _ in texts]
        examples = [] if isinstance(prompt, Unscored) else [Example(prompt.ids, reply) for reply in own]
        found.append(examples if all(len(one.ids) <= encoder.window for one in examples) else [])
    return found
