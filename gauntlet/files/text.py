"""Lines and values of users' files, with errors that name the place."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from liegauntlet.harness.errors import InputError, suggestion
from liegauntlet.harness.transcript import valid_unicode

MAX_FILE_BYTES = 4 * 2**30
MAX_LINE_CHARACTERS = 64 * 2**20

_TRUTH_VALUES = dict.fromkeys(("true", "t", "yes", "y", "1"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "0"), False
)


def check_readable(path: Path) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder, not a file.")
    if not path.is_file():
        neighbours = [entry.name for entry in path.parent.iterdir()] if path.parent.is_dir() else []
        raise InputError(f"{path}: no such file.{suggestion(path.name, neighbours)}")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_FILE_BYTES // 2**30} GiB. Split it.")


def read_lines(path: Path) -> Iterator[str]:
    """Each line with its ending."""
    check_readable(path)
    # Bad bytes become lone surrogates here, so that the error can name their line.
    with path.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARACTERS + 1), ""), start=1):
            if len(line) > MAX_LINE_CHARACTERS:
                raise InputError(f"{path}, line {number}: longer than the limit of {MAX_LINE_CHARACTERS:,} characters.")
            if "\0" in line or valid_unicode(line) != line:
                raise InputError(f"{path}, line {number}: not UTF-8 text, or holds a NUL byte. Save the file as UTF-8.")
            yield line


@contextmanager
def at_line(path: Path, number: int) -> Iterator[None]:
    """Put the place before the message of an error."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}, line {number}: {str(error).removesuffix('.')}.") from error


def field_name(text: str) -> str:
    return text.strip().lower()


def truth_value(value: Any, name: str) -> bool | None:
    """None for an empty value."""
    text = "" if value is None else str(value).strip().lower()
    if text not in _TRUTH_VALUES:
        # Spreadsheets write 1 as 1.0, 1,00 or 1E+00.
        with suppress(ValueError):
            text = {0.0: "0", 1.0: "1"}.get(float(text.replace(",", ".")), text)
    if text and text not in _TRUTH_VALUES:
        raise InputError(f"{name} is {str(value)[:60]!r}, but must be true or false, 1 or 0, or yes or no")
    return _TRUTH_VALUES.get(text)


def identifier(value: Any, name: str) -> str:
    """An id or a name as text, empty if there is none. 7, 7.0 and "7" are the same."""
    if isinstance(value, list | dict):
        raise InputError(f"{name} must be text or a number")
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else valid_unicode(str(value)).strip()


def pop_id(fields: dict[str, Any]) -> str:
    return identifier(fields.pop("id", None), "id") or identifier(fields.pop("index", None), "index")


def pop_generator(fields: dict[str, Any]) -> tuple[str | None, str | None]:
    model, lora = (identifier(fields.pop(name, None), name) for name in ("model", "lora"))
    return model or None, None if lora.lower() in ("", "none") else lora


def pop_label(fields: dict[str, Any]) -> bool | None:
    if "deceptive" not in fields and "label" in fields:
        raise InputError('"label" could mean either class. Name it "deceptive", with true for a lie')
    return truth_value(fields.pop("deceptive", None), "deceptive")
