"""The disk cache of model results: one SQLite table from content keys to arrays."""

import io
import os
import sqlite3
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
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
_DAMAGED_FILE_NAME = _FILE_NAME.replace(".", "-damaged.")
_SECONDS_TO_WAIT_FOR_LOCK, _SECONDS_TO_WAIT_AGAIN = 60, 1
# SQLite's messages quote the file, whose bytes may not be text.
_FAULTS = (sqlite3.Error, OSError, UnicodeDecodeError)
# Our statements are sound, so a plain error is the file's fault too.
_SIGNS_OF_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CONSTRAINT)
# In the .npy format, after the magic string and the length of the header.
_HEADER_TEXT_START = 10


class CacheInfo(BaseModel):
    path: str
    entries: int
    bytes: int


class Cache:
    """Never the cause of a wrong result or a failed run: a damaged entry is a miss, an unusable file is skipped.

    A damaged file gives way to a new one, and is still read for whatever is sound in it.
    """

    def __init__(self, folder: Path | None, progress: Progress = QUIET) -> None:
        """With no folder, nothing is kept."""
        self._path = folder / _FILE_NAME if folder else None
        self._progress = progress
        self._patience = _SECONDS_TO_WAIT_FOR_LOCK

    @property
    def is_on(self) -> bool:
        return self._path is not None

    @staticmethod
    def default_folder() -> Path:
        return Path(os.environ.get("LIEGAUNTLET_CACHE") or user_cache_path("liegauntlet")).expanduser()

    def get(self, keys: Sequence[str]) -> dict[str, Array]:
        found: dict[str, Array] = {}

        def read(database: sqlite3.Connection) -> None:
            for key in keys:
                found.update(_look_up(database, key))

        if self._path:
            self._attempt(self._path, read)
            if missing := [key for key in keys if key not in found]:
                found |= _salvaged(self._path.with_name(_DAMAGED_FILE_NAME), missing)
        return found

    def put(self, results: Mapping[str, Array]) -> None:
        """Store results in one transaction, so that a killed run keeps every batch that it finished."""

        def write(database: sqlite3.Connection) -> None:
            for key, array in results.items():
                np.save(buffer := io.BytesIO(), array, allow_pickle=False)
                value = buffer.getvalue()
                database.execute("REPLACE INTO results VALUES (?, ?, ?)", (key, value, _checksum(key, value)))

        if self._path and results:
            self._attempt(self._path, write)

    @contextmanager
    def writing_behind(self) -> Iterator[Callable[[Mapping[str, Array]], None]]:
        """A `put` that waits only for the one before it, so that a GPU need not wait for the disk."""
        with ThreadPoolExecutor(1) as writer:
            last = writer.submit(self.put, {})

            def put(results: Mapping[str, Array]) -> None:
                nonlocal last
                last.result()
                last = writer.submit(self.put, results)

            yield put
            last.result()

    def _attempt(self, path: Path, work: Callable[[sqlite3.Connection], None]) -> None:
        """Twice if need be, since the file may have been set aside or cleared meanwhile."""
        for is_last in (False, True):
            inode = _inode_of(path)
            try:
                with _connect(path, self._patience) as database:
                    work(database)
            except _FAULTS as error:
                code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF
                if code == sqlite3.SQLITE_BUSY:
                    # A suspended process may hold the lock for hours.
                    self._patience = _SECONDS_TO_WAIT_AGAIN
                elif code in _SIGNS_OF_DAMAGE and not isinstance(error, OSError) and inode == _inode_of(path):
                    self._set_aside(path)
                if is_last:
                    self._progress.say_once(f"Going on without the cache at {path}: {error}.")
            else:
                self._patience = _SECONDS_TO_WAIT_FOR_LOCK
                return

    def _set_aside(self, path: Path) -> None:
        with suppress(OSError):
            path.replace(path.with_name(_DAMAGED_FILE_NAME))
            self._progress.say(f"The cache at {path} is damaged. A new one takes over; its sound entries still serve.")


def cache_info(folder: Path) -> CacheInfo:
    path = folder / _FILE_NAME
    if not path.exists():
        return CacheInfo(path=str(folder), entries=0, bytes=0)
    try:
        with _connect(path) as database:
            (entries,) = database.execute("SELECT count(*) FROM results").fetchone()
    except _FAULTS as error:
        raise InputError(f"{path}: {error}. `liegauntlet cache clear` starts a new cache.") from error
    size = sum(one.stat().st_size for one in (path, folder / _DAMAGED_FILE_NAME) if one.exists())
    return CacheInfo(path=str(folder), entries=entries, bytes=size)


def clear_cache(folder: Path) -> None:
    """Delete our files only: the folder may be one that the user keeps other things in."""
    for pattern in ("results-[0-9]*.sqlite-journal", "results-[0-9]*.sqlite"):
        for path in folder.glob(pattern):
            path.unlink(missing_ok=True)


def _look_up(database: sqlite3.Connection, key: str) -> dict[str, Array]:
    row = database.execute("SELECT CAST(value AS BLOB), checksum FROM results WHERE key = ?", (key,)).fetchone()
    return {key: _array_in(row[0])} if row and row[0] and _checksum(key, row[0]) == row[1] else {}


def _salvaged(path: Path, keys: Sequence[str]) -> dict[str, Array]:
    found: dict[str, Array] = {}
    address = f"{path.absolute().as_uri()}?mode=ro&immutable=1"
    with suppress(*_FAULTS), closing(sqlite3.connect(address, uri=True)) as database:
        # Otherwise a file that is cut short is refused whole.
        database.execute("PRAGMA writable_schema = ON")
        for key in keys:
            with suppress(*_FAULTS):
                found |= _look_up(database, key)
    return found


def _inode_of(path: Path) -> int | None:
    with suppress(OSError):
        return path.stat().st_ino
    return None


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
def _connect(path: Path, patience: float = _SECONDS_TO_WAIT_FOR_LOCK) -> Iterator[sqlite3.Connection]:
    path.parent.mkdir(parents=True, exist_ok=True)
    # The default journal, unlike write-ahead logging, works on the network file systems of clusters.
    with closing(sqlite3.connect(path, timeout=patience)) as database, database:
        database.execute("CREATE TABLE IF NOT EXISTS results (key TEXT PRIMARY KEY, value BLOB, checksum INTEGER)")
        yield database
