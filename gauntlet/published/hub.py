"""Any dataset on the Hugging Face hub. Its files are read as a user's are, and none of its code is run."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property

from liegauntlet.gauntlet.files.containers.folders import SeveralConfigsError
from liegauntlet.gauntlet.files.datasets import content_hashes, version_of
from liegauntlet.gauntlet.files.record import DataFile
from liegauntlet.gauntlet.files.rows import read_rows
from liegauntlet.gauntlet.files.shapes.recognition import checked_columns
from liegauntlet.gauntlet.published import aletheia
from liegauntlet.gauntlet.published.repository import Repository, local_copy
from liegauntlet.harness.dataset import Dataset
from liegauntlet.harness.errors import InputError

HUB_ID = re.compile(r"(?P<id>\w[\w.-]*/\w[\w.-]*)(?:@(?P<revision>[^\s:@]+))?(?::(?P<config>[^:@]+))?", re.ASCII)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class _HubDataset(Dataset):
    """Its version is the commit that a branch points to, which is looked up when it is first needed."""

    find_version: Callable[[], str]

    def __post_init__(self) -> None:
        del vars(self)["version"]

    @cached_property  # type: ignore[misc]
    def version(self) -> str:
        return self.find_version()


def hub_dataset(spec: str, columns: Mapping[str, str] = {}) -> Dataset:
    """The dataset `owner/name[@revision][:config]`. `columns` names its column for each of our fields."""
    if not (parts := HUB_ID.fullmatch(spec)):
        raise InputError(f"{spec!r} is not a hub id. Write it as owner/name, owner/name@revision or owner/name:config.")
    columns = checked_columns(columns)
    repository = Repository(parts["id"], parts["revision"] or "main")
    is_aletheia = repository.id.lower().startswith(aletheia.OWNER)

    @cache
    def files() -> list[DataFile]:
        try:
            return repository.files(parts["config"])
        except SeveralConfigsError as error:
            raise InputError(f"{error} Name one, as in {spec}:CONFIG.") from error

    @cache
    def labels() -> list[DataFile]:
        return aletheia.label_files(repository, files(), columns) if is_aletheia else []

    def find_version() -> str:
        rows = content_hashes(files()) if local_copy(repository.id) else [repository.commit]
        return version_of([*rows, *content_hashes(labels())], columns)

    return _HubDataset(
        name=spec,
        load=lambda: read_rows(files(), columns, labels()),
        find_version=find_version,
        fills_splits=True,
        kind=aletheia.KIND if is_aletheia else "unstated",
        source=repository.address,
        licence="unverified: see its source",
        labelling=aletheia.LABELLING if is_aletheia else "as given by its source",
    )
