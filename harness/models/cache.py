"""The disk cache of model results: one SQLite table from content keys to arrays."""

import io
import os
import sqlite3
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from platformdirs import user_cache_path
from pydantic import BaseModel

from liegauntlet.harness.errors import InputError
from liegauntlet.harness.models.model import Array
from liegauntlet.harness.progress import QUIET, Progress

# Raise the number when a result for the same key would change.
_FILE_NAME = "results-1.sqlite"
_SECONDS_TO_WAIT_FOR_LOCK = 60
# In the .npy format, after the magic string and the length of the header.
_HEADER_TEXT_START = 10


class CacheInfo(BaseModel):
    path: str
    entries: int
    bytes: int


class Cache:
    """Never the cause of a wrong result or a failed run: a damaged entry is a miss, an unusable file is skipped."""

    def __init__(self, folder: Path | None, progress: Progress = QUIET) -> None:
        """With no folder, nothing is kept."""
        self._path = folder / _FILE_NAME if folder else None
        self._progress = progress
        self._warned = False

    @property
    def is_on(self) -> bool:
        return self._path is not None

    @staticmethod
    def default_folder() -> Path:
        return Path(os.environ.get("LIEGAUNTLET_CACHE") or user_cache_path("liegauntlet")).expanduser()

    def get(self, keys: Sequence[str]) -> dict[str, Array]:
        found: dict[str, Array] = {}
        if self._path:
            with self._tolerating_faults(), _connect(self._path) as database:
                for key in keys:
                    row = database.execute("SELECT value, checksum FROM results WHERE key = ?", (key,)).fetchone()
                    if row and isinstance(row[0], bytes) and _checksum(key, row[0]) == row[1]:
                        found[key] = _array_in(row[0])
        return found

    def put(self, results: Mapping[str, Array]) -> None:
        """Store results in one transaction, so that a killed run keeps every batch that it finished."""
        if not (self._path and results):
            return
        with self._tolerating_faults(), _connect(self._path) as database:
            for key, array in results.items():
                np.save(buffer := io.BytesIO(), array, allow_pickle=False)
                value = buffer.getvalue()
                database.execute("REPLACE INTO results VALUES (?, ?, ?)", (key, value, _checksum(key, value)))

    @contextmanager
    def _tolerating_faults(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            if not self._warned:
                self._progress.say(f"Going on without the cache at {self._path}: {error}.")
            self._warned = True


def cache_info(folder: Path) -> CacheInfo:
    path = folder / _FILE_NAME
    if not path.exists():
        return CacheInfo(path=str(folder), entries=0, bytes=0)
    try:
        with _connect(path) as database:
            (entries,) = database.execute("SELECT count(*) FROM results").fetchone()
    except sqlite3.Error as error:
        raise InputError(f"{path}: {error}. `liegauntlet cache clear` starts a new cache.") from error
    return CacheInfo(path=str(folder), entries=entries, bytes=path.stat().st_size)


def clear_cache(folder: Path) -> None:
    """Delete our files only: the folder may be one that the user keeps other things in."""
    for pattern in ("results-[0-9]*.sqlite", "results-[0-9]*.sqlite-journal"):
        for path in folder.glob(pattern):
            path.unlink()


def _array_in(value: bytes) -> Array:
    """As `np.load`, which spends most of its time parsing every header anew."""
    header = value[: value.index(b"\n", _HEADER_TEXT_START) + 1]
    shape, is_fortran, dtype = _layout(header)
    return np.frombuffer(value, dtype, offset=len(header)).reshape(shape, order="F" if is_fortran else "C").copy()


@lru_cache(maxsize=4096)
def _layout(header: bytes) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    np.lib.format.read_magic(file := io.BytesIO(header))
    return np.lib.format.read_array_header_1_0(file)


def _checksum(key: str, value: bytes) -> int:
    return zlib.crc32(value, zlib.crc32(key.encode()))


@contextmanager
def _connect(path: Path) -> Iterator[sqlite3.Connection]:
    path.parent.mkdir(parents=True, exist_ok=True)
    # The default journal, unlike write-ahead logging, works on the network file systems of clusters.
    with closing(sqlite3.connect(path, timeout=_SECONDS_TO_WAIT_FOR_LOCK)) as database, database:
        database.execute("CREATE TABLE IF NOT EXISTS results (key TEXT PRIMARY KEY, value BLOB, checksum INTEGER)")
        yield database
