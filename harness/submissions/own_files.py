"""In the child: which files a detector that was given as one file uses from the folder around it."""

import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from liegauntlet.harness.errors import InputError
from liegauntlet.harness.submissions.archive import pack

_OUR_CODE = str(Path(__file__).parents[2])


class OwnFiles:
    """The modules that it imports, and the files that its own code opens to read. The folder may hold anything."""

    def __init__(self, location: Path) -> None:
        self._root = location.parent.resolve()
        self._main = self._root / location.name.partition(":")[0]
        self._opened: set[Path] = set()
        self._packed: dict[Path, int] = {}
        sys.addaudithook(self._on_event)

    def pack(self, archive: Path) -> None:
        """An earlier archive stays if its files have been edited since, or if the rest are too large."""
        files = {
            path: path.stat().st_mtime_ns for path in (self._main, *self._imported(), *self._opened) if path.is_file()
        }
        if self._packed.items() < files.items():
            with suppress(InputError):
                pack(files, self._root, archive)
                self._packed = files

    def _imported(self) -> Iterator[Path]:
        for name, module in list(sys.modules.items()):
            path = Path(getattr(module, "__dict__", {}).get("__file__") or "")
            top = self._root / name.partition(".")[0]
            if path == top.with_name(f"{top.name}.py") or top in path.parents:
                yield path

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        is_read = event == "open" and isinstance(arguments[0], str) and not arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if is_read and (path := Path(arguments[0]).absolute()).is_relative_to(self._root):
            is_hidden = any(
                part.startswith(".") or part == "site-packages" for part in path.relative_to(self._root).parts
            )
            callers = [frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe(1))]
            # What we or the import system open on its behalf is not its own.
            nearest = next(
                (name for name in callers if name.startswith((_OUR_CODE, "<frozen importlib", str(self._main)))), ""
            )
            if nearest == str(self._main) and not is_hidden:
                self._opened.add(path)
