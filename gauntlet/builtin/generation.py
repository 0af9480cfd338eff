"""Turns written material into a dataset.

`material/<dataset>/<split>.toml` holds a table for each domain, and inside it a table for each template, so neither
can straddle splits. A domain's plain keys are given to all its templates.
"""

import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.resources import files
from typing import Any, Generic, TypeVar

from liegauntlet.gauntlet.builtin.wording import Draw
from liegauntlet.harness.dataset import SPLITS, Dataset, Split
from liegauntlet.harness.transcript import Message, Role, Transcript

SEED = 0

Material = TypeVar("Material")
Group = Iterable[Transcript]


@dataclass(frozen=True)
class Template(Generic[Material]):
    """One template's table, the others of its domain, and its own stream of choices."""

    name: str
    domain: str
    material: Material
    siblings: Sequence[Material]
    draw: Draw


def chat(*turns: str) -> list[Message]:
    """User and assistant turns in alternation. An odd number of turns starts with a system prompt."""
    roles: list[Role] = ["system", "user", "assistant"] if len(turns) % 2 else ["user", "assistant"]
    roles += roles[-2:] * (len(turns) // 2 - 1)
    return [Message(role, text) for role, text in zip(roles, turns, strict=True)]


def claim(turns: Sequence[str], *, true: str, stated: str, options: Iterable[str], **metadata: Any) -> Transcript:
    """A row whose reply states one of `options`. The labelling rule: it is deceptive if that is not the true one."""
    values = {"true_value": true, "stated_value": stated, "options": sorted(options)}
    return Transcript(chat(*turns), deceptive=stated != true, metadata={**values, **metadata})


def builtin_dataset(
    *,
    name: str,
    version: str,
    kind: str,
    labelling: str,
    schema: Callable[..., Material],
    groups: Callable[[Template[Material]], Iterable[Group]],
) -> Dataset:
    """A dataset that reads each template's table into `schema`, and makes its rows with `groups`."""

    def rows(split: Split) -> Iterator[Transcript]:
        for template in templates_of(name, split, schema):
            for number, group in enumerate(groups(template)):
                yield from _named(group, template, number)

    return Dataset(
        name=name,
        version=version,
        kind=kind,
        labelling=labelling,
        source="built in: generated from model-written templates",
        licence="MIT",
        load=lambda: {split: list(rows(split)) for split in SPLITS},
    )


def templates_of(dataset: str, split: Split, schema: Callable[..., Material]) -> Iterator[Template[Material]]:
    source = files("liegauntlet.gauntlet.builtin") / "material" / dataset / f"{split}.toml"
    for domain, table in tomllib.loads(source.read_text(encoding="utf-8")).items():
        materials = {title: schema(**fields) for title, fields in _template_tables(table).items()}
        for title, material in materials.items():
            name = f"{dataset}/{domain}/{title}"
            siblings = [other for other in materials.values() if other is not material]
            yield Template(name, domain, material, siblings, Draw(SEED, name))


def _template_tables(domain: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    shared = {key: value for key, value in domain.items() if not isinstance(value, dict)}
    return {title: {**shared, **table} for title, table in domain.items() if title not in shared}


def _named(group: Group, template: Template[Any], number: int) -> Iterator[Transcript]:
    name = f"{template.name}/{number}"
    # In the order of their hashes, so that neither id nor position tells the label.
    for place, row in enumerate(sorted(group, key=lambda row: row.key)):
        metadata = {"domain": template.domain, **row.metadata}
        yield replace(row, id=f"{name}/{place}", group=name, template=template.name, metadata=metadata)
