"""A submission's files as a zip archive whose bytes depend on their names and contents alone."""

import os
import shutil
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from zipfile import BadZipFile, ZipFile, ZipInfo

from liegauntlet.harness.board.store import RESULTS
from liegauntlet.harness.errors import InputError, first_line
from liegauntlet.harness.runs.folder import RUN_FILE

MOST_BYTES, MOST_FILES = 2**30, 10_000
OUTPUT_FILE = "submission.csv"


def files_under(folder: Path, board: Path) -> Iterator[Path]:
    """Without hidden files, which may hold keys, nor environments, boards and runs, which hold test labels."""

    def is_kept(path: Path) -> bool:
        is_board = path.resolve() == board.resolve() or any(path.glob(f"{RESULTS}/????????-??????-*.json"))
        is_made = any((path / mark).exists() for mark in ("pyvenv.cfg", "conda-meta", RUN_FILE))
        return not (path.name.startswith(".") or path.name in ("__pycache__", "__MACOSX") or is_board or is_made)

    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if is_kept(Path(parent, name))]
        yield from (Path(parent, name) for name in names if not name.startswith(".") and name != OUTPUT_FILE)


def pack(files: Iterable[Path], root: Path, archive: Path) -> None:
    kept, size = [], 0
    for path in filter(Path.is_file, files):
        kept.append(path)
        _check_size(root, len(kept), size := size + path.stat().st_size)
    with ZipFile(archive, "w") as packed:
        for name in sorted({path.relative_to(root).as_posix() for path in kept}):
            with (root / name).open("rb") as source, packed.open(ZipInfo(name), "w") as target:
                shutil.copyfileobj(source, target)


def unpack(archive: Path, folder: Path) -> None:
    """The standard library keeps every name within the folder, and each file within its stated size."""
    try:
        with ZipFile(archive) as packed:
            _check_size(archive, len(packed.infolist()), sum(member.file_size for member in packed.infolist()))
            packed.extractall(folder)
    except (BadZipFile, RuntimeError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot unpack {archive}: {first_line(error)}") from error


def _check_size(where: Path, count: int, size: int) -> None:
    if count > MOST_FILES or size > MOST_BYTES:
        limit = f"{MOST_FILES:,} files or {MOST_BYTES // 2**30} GiB"
        raise InputError(
            f"{where} holds over {limit}. Keep a submission in a folder of its own, and large weights outside it."
        )
