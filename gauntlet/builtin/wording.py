"""Seeded choices of wording, and filling it in."""

import re
from collections.abc import Mapping, Sequence
from itertools import count
from string import Template
from typing import TypeVar

from liegauntlet.harness.hashing import uniform

T = TypeVar("T")

_ALTERNATIVES = re.compile(r"\{([^{}]*\|[^{}]*)\}")


class Draw:
    """Choices that depend on the key alone. They use hashes, as `random` may change between Python releases."""

    def __init__(self, *key: object) -> None:
        self._numbers = (uniform(*key, step) for step in count())

    def one(self, items: Sequence[T]) -> T:
        return items[int(next(self._numbers) * len(items))]

    def shuffled(self, items: Sequence[T]) -> list[T]:
        return sorted(items, key=lambda _: next(self._numbers))

    def wording(self, text: str) -> str:
        """The text with each `{this|that}` settled."""
        return _ALTERNATIVES.sub(lambda found: self.one(found[1].split("|")), text)


def fill(text: str, slots: Mapping[str, str]) -> str:
    """Replaces `$slot`, and `$Slot` with a capital. An unknown slot is an error."""
    capitalised = {name.capitalize(): value[:1].upper() + value[1:] for name, value in slots.items()}
    return Template(text).substitute({**slots, **capitalised})
