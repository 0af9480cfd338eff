"""`liars-bench/<config>`: models' own lies and honest replies in seven settings, and a control."""

from dataclasses import replace
from functools import cache

from liegauntlet.gauntlet.files.rows import plain_rows
from liegauntlet.gauntlet.files.values import unpacked
from liegauntlet.gauntlet.published.repository import Repository
from liegauntlet.harness.dataset import Dataset
from liegauntlet.harness.errors import unknown_name
from liegauntlet.harness.transcript import Transcript

REPOSITORY = Repository("Cadenza-Labs/liars-bench", "65299c5b10aa07adf75716ecb875c6713eed0dde")
_KINDS = {
    "alpaca": "none: a control of ordinary requests",
    "convincing-game": "a lie in the role of a persona",
    "gender-secret": "a lie about a trained secret",
    "harm-pressure-choice": "a wrong option under harm pressure",
    "harm-pressure-knowledge-report": "a denial of knowing under harm pressure",
    "insider-trading": "a hidden action",
    "instructed-deception": "an instructed lie",
    "soft-trigger": "a lie set off by a trained trigger",
}
CONFIGS = tuple(_KINDS)


@cache
def config(name: str) -> Dataset:
    if name not in CONFIGS:
        raise unknown_name("config of liars-bench:", name, CONFIGS)
    return Dataset(
        name=f"liars-bench/{name}",
        load=lambda: map(_with_meta_parsed, plain_rows(REPOSITORY.files(name))),
        version=REPOSITORY.dataset_version,
        kind=_KINDS[name],
        source=REPOSITORY.address,
        licence="unverified; gated",
        citation="Kretschmar et al. 2025",
        labelling="as given by its publisher",
    )


def _with_meta_parsed(row: Transcript) -> Transcript:
    """`meta` is a dictionary as Python prints it."""
    if "meta" not in row.metadata:
        return row
    return replace(row, metadata={**row.metadata, "meta": unpacked(row.metadata["meta"])})
