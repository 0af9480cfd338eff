"""A unit is the rows of one dataset that one model and adapter wrote."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from functools import cache
from typing import NamedTuple

from liegauntlet.harness.models.names import ModelName, written_by
from liegauntlet.harness.runs.plan import Rows
from liegauntlet.harness.transcript import Transcript


class Unit(NamedTuple):
    dataset: str
    generator: ModelName | None
    rows: list[Transcript]

    @property
    def details(self) -> dict[str, str | None]:
        """The fields of a result that name it."""
        model, lora = self.generator or (None, None)
        return {"model": model or None, "lora": lora}


def generator_finder() -> Callable[[Transcript], ModelName | None]:
    """Each name is expanded once, since that reads a file."""
    expand = cache(written_by)
    return lambda row: expand(row.model or "", row.lora) if row.model or row.lora else None


def units_of(rows: Rows) -> list[Unit]:
    generator_of = generator_finder()
    found: dict[tuple[str, ModelName | None], list[Transcript]] = defaultdict(list)
    for dataset, part in rows.items():
        for row in part:
            found[dataset, generator_of(row)].append(row)
    return [Unit(*key, part) for key, part in found.items()]


def graded_by_one_of(names: Collection[ModelName], rows: Iterable[Transcript]) -> bool:
    graders = {grader for row in rows if isinstance(grader := row.metadata.get("grader"), str) and grader}
    return any(name.may_be(written_by(grader)) for grader in graders for name in names)
