"""The three ways to name a thing: a built-in name, a path, and file.py:NAME."""

import hashlib
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

from liegauntlet.gauntlet.files.text import check_readable
from liegauntlet.harness.errors import InputError, suggestion, unknown_name

PathLike = str | os.PathLike[str]


def built_in(kind: str, name: str, table: Mapping[str, str]) -> Any:
    if name.lower() not in table:
        raise unknown_name(kind, name, table)
    return resolve_name(table[name.lower()])


def is_python_object(text: str) -> bool:
    return text.rpartition(":")[0].endswith(".py")


def is_path(text: str) -> bool:
    return Path(text).name != text or bool(Path(text).suffix) or Path(text).exists()


def from_python_file(text: str) -> Any:
    file, _, name = text.rpartition(":")
    check_readable(path := Path(file).expanduser())
    # Compiled from the source each time: cached bytecode can outlive an edit made within the same second.
    source = path.read_bytes()
    module_name = f"liegauntlet_user_{hashlib.sha256(os.fsencode(path.resolve()) + source).hexdigest()[:12]}"
    if module_name not in sys.modules:
        module = sys.modules[module_name] = ModuleType(module_name)
        module.__file__ = str(path.resolve())
        # Last, so that the file can import its neighbours and none of them hides an installed package.
        sys.path.append(str(path.resolve().parent))
        try:
            exec(compile(source, path, "exec", dont_inherit=True), vars(module))
        except BaseException:
            del sys.modules[module_name]
            raise
    found = vars(sys.modules[module_name])
    if name not in found:
        raise InputError(f"{file} defines no {name!r}.{suggestion(name, found)}")
    return found[name]
