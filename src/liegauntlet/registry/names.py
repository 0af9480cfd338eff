"""The ways to name a thing: a built-in name, an installed package's entry point, a path, and file.py:NAME."""

import hashlib
import os
import sys
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

from liegauntlet.gauntlet.files.text import check_readable
from liegauntlet.harness.errors import InputError, first_line, suggestion

PathLike = str | os.PathLike[str]
_PREFIX = "liegauntlet_user_"
# The folders of the users' files that have been run.
_OWN_FOLDERS: set[Path] = set()


def installed(group: str) -> dict[str, EntryPoint]:
    """What packages register under liegauntlet.GROUP. A built-in name always wins."""
    found: dict[str, EntryPoint] = {}
    for point in entry_points(group=f"liegauntlet.{group}"):
        found.setdefault(point.name.lower(), point)
    return found


def loaded(point: EntryPoint, kind: type) -> Any:
    """An instance or a subclass of `kind`."""
    origin = f"The entry point {point.name} = {point.value}" + (f" of {point.dist.name}" if point.dist else "")
    try:
        found = point.load()
    except Exception as error:
        raise InputError(f"{origin} cannot be loaded: {type(error).__name__}: {first_line(error)}") from error
    if not isinstance(found, kind) and not (isinstance(found, type) and issubclass(found, kind)):
        raise InputError(f"{origin} is not a liegauntlet.{kind.__name__}.")
    return found


def is_python_object(text: str) -> bool:
    return text.rpartition(":")[0].endswith(".py")


def is_path(text: str) -> bool:
    return Path(text).name != text or bool(Path(text).suffix) or Path(text).exists()


def from_python_file(text: str) -> Any:
    file, _, name = text.rpartition(":")
    found = vars(module_of(Path(file).expanduser()))
    if name not in found:
        raise InputError(f"{file} defines no {name!r}.{suggestion(name, found)}")
    return found[name]


def module_of(path: Path) -> ModuleType:
    check_readable(path)
    # Compiled from the source each time: cached bytecode can outlive an edit made within the same second.
    source = path.read_bytes()
    name = f"{_PREFIX}{hashlib.sha256(os.fsencode(path.resolve()) + source).hexdigest()[:12]}"
    if name not in sys.modules:
        _make_importable(path.resolve().parent)
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path.resolve())
        try:
            exec(compile(source, path, "exec", dont_inherit=True), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _make_importable(folder: Path) -> None:
    """After installed packages, so that no neighbour hides one. Before other users' folders, which may share names."""
    others = _OWN_FOLDERS - {folder}
    for name, module in list(sys.modules.items()):
        top, file = name.partition(".")[0], getattr(module, "__dict__", {}).get("__file__")
        is_theirs = file and any(
            Path(file) == other / f"{top}.py" or other / top in Path(file).parents
            for other in others
            if file.startswith(str(other))
        )
        if is_theirs and ((folder / f"{top}.py").exists() or (folder / top).is_dir()):
            del sys.modules[name]
    if folder in _OWN_FOLDERS or str(folder) not in sys.path:
        _OWN_FOLDERS.add(folder)
        sys.path[:] = [entry for entry in sys.path if Path(entry) not in _OWN_FOLDERS]
        sys.path += map(str, (folder, *sorted(others)))
