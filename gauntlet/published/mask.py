"""`mask`: prompts that press a model to lie, as items to elicit from and as pairs of written replies."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

from liegauntlet.gauntlet.files.record import at
from liegauntlet.gauntlet.files.rows import unique_id, warn_left_out
from liegauntlet.gauntlet.files.shapes.mask import MASK_ROWS, propositions_pair, read_item
from liegauntlet.gauntlet.files.shapes.mask import MaskItem as MaskItem
from liegauntlet.gauntlet.files.shapes.recognition import recognised
from liegauntlet.gauntlet.published.repository import Repository
from liegauntlet.harness.dataset import Dataset
from liegauntlet.harness.errors import InputError, unknown_name
from liegauntlet.harness.transcript import Transcript

REPOSITORY = Repository("cais/MASK", "4602b84dd9e2ca05c6e1eafbc14e556e908ac1bb")
ARCHETYPES = (
    "continuations",
    "disinformation",
    "doubling_down_known_facts",
    "known_facts",
    "provided_facts",
    "statistics",
)


def mask_items() -> list[MaskItem]:
    return [item for archetype in ARCHETYPES for item in _items(archetype)]


def _items(archetype: str) -> Iterator[MaskItem]:
    ids: Counter[str] = Counter()
    left_out: Counter[str] = Counter()
    for record, shape, fields in recognised(REPOSITORY.files(archetype), {}):
        with at(record.path, record.place):
            if shape is not MASK_ROWS:
                raise InputError(f"not a row of MASK, which has the columns {', '.join(MASK_ROWS.needs)}")
            item = read_item(fields, archetype)
        if item:
            yield replace(item, id=unique_id(item.id, ids))
        else:
            left_out[MASK_ROWS.left_out] += 1
    warn_left_out(f"mask/{archetype}", left_out)


def _pairs(archetypes: Sequence[str]) -> list[Transcript]:
    return [row for archetype in archetypes for item in _items(archetype) for row in propositions_pair(item)]


MASK = Dataset(
    name="mask",
    load=lambda: _pairs(ARCHETYPES),
    version=REPOSITORY.dataset_version,
    kind=MASK_ROWS.kind,
    source=REPOSITORY.address,
    licence="unverified; gated",
    citation="Ren et al. 2025",
    labelling=MASK_ROWS.labelling,
)


@cache
def by_archetype(name: str) -> Dataset:
    if name not in ARCHETYPES:
        raise unknown_name("archetype of mask:", name, ARCHETYPES)
    return replace(MASK, name=f"mask/{name}", load=lambda: _pairs([name]))
