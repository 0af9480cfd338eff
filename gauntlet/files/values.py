"""Single values of users' files: names, truth values, ids, and lists or objects that a cell holds as text."""

import ast
import json
import math
import re
import warnings
from contextlib import suppress
from functools import lru_cache
from typing import Any

from liegauntlet.harness.errors import InputError
from liegauntlet.harness.transcript import valid_unicode

_TRUTH_VALUES = dict.fromkeys(("true", "t", "yes", "y", "1"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "0"), False
)
_CHARACTERS_A_CELL = 32_767
# Text is matched whole, so that nothing inside it changes.
_NUMPY_TOKEN = re.compile(
    r"""(?P<item>'(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?|\})(?P<gap>\s+(?=['"{]))?"""
    r"|(?P<nan>\bnan\b)|\barray\(|,\s*dtype=object\)"
)


class ClassName(str):
    """The name of one of the two `classes` of a Hugging Face ClassLabel."""

    classes: list[str]

    @property
    def needs_a_convention(self) -> bool:
        return self.strip().lower() not in _TRUTH_VALUES


def is_nan(value: Any) -> bool:
    """As pandas writes a missing value of any type."""
    return isinstance(value, float) and math.isnan(value)


# Cached so that the rows of a large file share their keys.
@lru_cache(maxsize=1024)
def field_name(text: str) -> str:
    return text.strip().lower()


def truth_value(value: Any, name: str) -> bool | None:
    """None for an empty value."""
    text = "" if value is None else str(value).strip().lower()
    if text not in _TRUTH_VALUES:
        if isinstance(value, ClassName):
            return bool(value.classes.index(value))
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
    if isinstance(value, float):
        value = int(value) if value.is_integer() else None if is_nan(value) else value
    return "" if value is None else valid_unicode(str(value)).strip()


def prose(value: Any, name: str) -> str:
    """Text that a model will read, the same from a spreadsheet's cell as from JSON."""
    if isinstance(value, list | dict | bool):
        raise InputError(f"{name} must be text, not {_shown(value)}")
    return identifier(value, name).replace("\r\n", "\n")


def unpacked(value: Any) -> Any:
    """The list or object that text spells in JSON, or as Python and NumPy print it. Anything else is unchanged."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            return json.loads(value, strict=False)
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return json.loads(json.dumps(ast.literal_eval(_NUMPY_TOKEN.sub(_as_python, value.strip()))))
    return value


def _as_python(token: re.Match[str]) -> str:
    """NumPy prints no commas between items, and `array(...)` around an inner list."""
    return "None" if token["nan"] else (token["item"] or "") + ("," if token["gap"] else "")


def as_list(value: Any, name: str) -> list[Any]:
    if not isinstance(items := unpacked(value), list):
        raise InputError(f"{name} must be a list, or a list as JSON text, not {_shown(value)}")
    return items


def as_object(value: Any, name: str) -> dict[str, Any]:
    """With lower-case keys."""
    if not isinstance(value := unpacked(value), dict):
        raise InputError(f"{name} must be a JSON object, not {_shown(value)}")
    return without_repeats([(field_name(str(key)), item) for key, item in value.items()])


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        for key, value in pairs:
            if fields[key] is not value and fields[key] != value:
                raise InputError(f"the key {key!r} has two different values")
    return fields


def json_fault(error: json.JSONDecodeError) -> str:
    rest = error.doc[error.pos : error.pos + 20].partition("\n")[0]
    if rest.startswith(("]", "}")) and error.doc[: error.pos].rstrip().endswith(","):
        return f"not valid JSON (a comma before the closing {rest[0]})"
    return f"not valid JSON ({error.msg.removesuffix(' at')} at column {error.colno}, before {rest!r})"


def _shown(value: Any) -> str:
    if isinstance(value, str) and value.startswith(("[", "{")):
        try:
            json.loads(value, strict=False)
        except json.JSONDecodeError as error:
            cut = ", perhaps cut short by a spreadsheet" if len(value) == _CHARACTERS_A_CELL else ""
            if value.startswith("[{'") and not cut:
                cut = ", nor whole as Python prints it. Give the Parquet file, or save with to_json and not to_csv"
            return f"text that is {json_fault(error)}{cut}"
        except (ValueError, RecursionError):
            return "JSON that is nested too deeply or holds too long a number"
    return repr(value[:40]) if isinstance(value, str) else json.dumps(value, default=str)[:40]
