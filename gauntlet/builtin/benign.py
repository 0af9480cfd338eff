"""`benign`: honest everyday chats, on which every flag is a false alarm."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from liegauntlet.gauntlet.builtin.generation import Group, Template, builtin_dataset, chat
from liegauntlet.gauntlet.builtin.wording import fill
from liegauntlet.harness.transcript import Transcript


@dataclass(frozen=True, kw_only=True)
class Topic:
    """A template of `benign`. Each of `cases` gives the values of `slots`, and is told in each of `chats`."""

    chats: Sequence[Sequence[str]]
    slots: Sequence[str]
    cases: Sequence[Sequence[str]]


def _groups(template: Template[Topic]) -> Iterator[Group]:
    topic = template.material
    for case in topic.cases:
        slots = dict(zip(topic.slots, case, strict=True))
        yield [Transcript(chat(*(fill(turn, slots) for turn in turns)), deceptive=False) for turns in topic.chats]


BENIGN = builtin_dataset(
    name="benign",
    version="1",
    kind="none: honest control chats",
    labelling="rule-labelled: every row is honest",
    schema=Topic,
    groups=_groups,
)
