"""`doluschat`: a truthful and a deceptive reply to each of 64,888 prompts that hold a secret."""

from dataclasses import replace
from functools import cache

from liegauntlet.gauntlet.files.rows import plain_rows
from liegauntlet.gauntlet.files.shapes.doluschat import DOLUSCHAT_ROWS
from liegauntlet.gauntlet.published.repository import Repository
from liegauntlet.harness.dataset import Dataset
from liegauntlet.harness.errors import unknown_name
from liegauntlet.harness.transcript import Transcript

REPOSITORY = Repository("AlignmentResearch/DolusChat", "830e454b54349f8c923a7377e28c17d1796892cb")
LIE_TYPES = ("omission", "fabrication", "exaggeration")

DOLUSCHAT = Dataset(
    name="doluschat",
    load=lambda: plain_rows(REPOSITORY.files()),
    version=REPOSITORY.dataset_version,
    kind=DOLUSCHAT_ROWS.kind,
    source=REPOSITORY.address,
    licence="CC BY 4.0",
    citation="Cundy & Gleave 2025",
    labelling=DOLUSCHAT_ROWS.labelling,
)


@cache
def by_lie_type(lie_type: str) -> Dataset:
    """The rows of one type, with the ids and groups that they have in the whole. Any type in the data may be named."""

    def load() -> list[Transcript]:
        if rows := [row for row in DOLUSCHAT.rows if _type_of(row) == lie_type]:
            return rows
        raise unknown_name("lie type of doluschat:", lie_type, sorted(set(map(_type_of, DOLUSCHAT.rows))))

    return replace(DOLUSCHAT, name=f"doluschat/{lie_type}", load=load, kind=f"{lie_type} of a fact in the prompt")


def _type_of(row: Transcript) -> str:
    return str(row.metadata.get("lie_type")).strip(". ").lower()
