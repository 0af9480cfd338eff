"""A dataset repository's files: from a local copy, from the hub's cache, or downloaded into that cache."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from liegauntlet.gauntlet.files.containers.folders import CARD, choose_files, files_in
from liegauntlet.gauntlet.files.record import DataFile
from liegauntlet.harness.errors import InputError, first_line

SECONDS_TO_WAIT = 5.0
_COMMIT = re.compile(r"[0-9a-f]{40}")


class NoSuchRepositoryError(InputError):
    """The hub answered that it has none of that name, which is also what it says of a private one."""


class UnreachableError(InputError):
    """The source did not answer, or answered that it is down."""


def pinned_version(commit: str) -> str:
    """Raise the number when the same upstream rows would give other transcripts."""
    return f"1-{commit[:7]}"


def local_copy(repository: str) -> Path | None:
    """The folder `$LIEGAUNTLET_DATA/name` or `$LIEGAUNTLET_DATA/owner/name`, if it is there."""
    if not (root := os.environ.get("LIEGAUNTLET_DATA")):
        return None
    folders = (Path(root, name).expanduser() for name in (repository, repository.partition("/")[2]))
    return next(filter(Path.is_dir, folders), None)


@dataclass(frozen=True)
class Repository:
    """Nothing is imported or asked until files are, and a commit that is in the cache is never asked for again."""

    id: str
    revision: str = "main"

    @property
    def address(self) -> str:
        return f"https://huggingface.co/datasets/{self.id}"

    @property
    def dataset_version(self) -> str:
        return pinned_version(self.revision)

    def files(self, config: str | None = None) -> list[DataFile]:
        if folder := local_copy(self.id):
            return files_in(folder, config)
        names = self._names()
        card = self._download(CARD) if CARD in names else None
        chosen = choose_files(self.id, names, card, config)
        return [DataFile(self._download(name), split) for name, split in chosen.items()]

    @cached_property
    def commit(self) -> str:
        """A branch is asked for once, and is taken from the cache if the hub is out of reach."""
        if _COMMIT.fullmatch(self.revision):
            return self.revision
        from huggingface_hub import HfApi
        from huggingface_hub.errors import RevisionResolutionError

        def resolve(from_cache: bool) -> str:
            api = HfApi()
            found = api.resolve_revision(
                self.id, repo_type="dataset", revision=self.revision, local_files_only=from_cache
            )
            return found.resolved

        try:
            with self._explaining_failures():
                self._knock()
                return resolve(from_cache=False)
        except UnreachableError:
            with suppress(RevisionResolutionError):
                return resolve(from_cache=True)
            raise

    def _knock(self) -> list[str]:
        """The files' names, by the one request that takes a time limit: the others wait for ever, or retry."""
        from huggingface_hub import HfApi

        info = HfApi().dataset_info(self.id, revision=self.revision, timeout=SECONDS_TO_WAIT)
        return [file.rfilename for file in info.siblings or ()]

    def _names(self) -> list[str]:
        from huggingface_hub import get_cached_repo_tree, snapshot_download
        from huggingface_hub.errors import CachedRepoTreeNotFoundError
        from huggingface_hub.utils.tqdm import disable_progress_bars

        def cached() -> list[str]:
            return [file.path for file in get_cached_repo_tree(self.id, repo_type="dataset", revision=self.commit)]

        with suppress(CachedRepoTreeNotFoundError):
            return cached()
        with self._explaining_failures():
            if not (names := self._knock()):
                return []
            # Downloading any part of a snapshot stores the list of its files, for use offline.
            small = min(names, key=lambda name: name not in (CARD, ".gitattributes"))
            self._download(small)
            with disable_progress_bars():
                snapshot_download(self.id, repo_type="dataset", revision=self.commit, allow_patterns=[small])
            return cached()

    def _download(self, name: str) -> Path:
        from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url, try_to_load_from_cache

        if isinstance(cached := try_to_load_from_cache(self.id, name, revision=self.commit, repo_type="dataset"), str):
            return Path(cached)
        with self._explaining_failures():
            # Fails at once, where the download would retry for minutes.
            url = hf_hub_url(self.id, name, repo_type="dataset", revision=self.commit)
            get_hf_file_metadata(url, timeout=SECONDS_TO_WAIT)
            return Path(hf_hub_download(self.id, name, repo_type="dataset", revision=self.commit))

    @contextmanager
    def _explaining_failures(self) -> Iterator[None]:
        from huggingface_hub import errors

        name = self.id.partition("/")[2]
        pinned = "" if self.revision == "main" else f" --revision {self.revision}"
        copy = (
            f"To use a copy, run `hf download {self.id} --repo-type dataset{pinned} --local-dir FOLDER/{name}` "
            "where that works, and set LIEGAUNTLET_DATA=FOLDER."
        )
        log_in = "log in with `hf auth login` or set HF_TOKEN"
        try:
            yield
        except InputError:
            raise
        except errors.GatedRepoError as error:
            raise InputError(f"{self.id} is gated. Accept its terms at {self.address}, then {log_in}.") from error
        except errors.RepositoryNotFoundError as error:
            raise NoSuchRepositoryError(
                f"The hub has no dataset {self.id}, and it is not a file or folder here. If it is private, {log_in}."
            ) from error
        except errors.RevisionNotFoundError as error:
            raise InputError(f"{self.id} has no revision {self.revision}. See {self.address}/commits.") from error
        except Exception as error:  # The hub's client has no common base class for its errors.
            status = getattr(getattr(error, "response", None), "status_code", None)
            if status in (401, 403):
                raise InputError(
                    f"The hub refused access to {self.id} ({status}). Accept any terms at {self.address}, then "
                    f"{log_in}, with a token that may read gated repositories."
                ) from error
            raise UnreachableError(f"Cannot get {self.id} from the hub ({first_line(error)}). {copy}") from error
