"""Keywords that may be given in more than one form."""

from collections.abc import Mapping, Sequence
from typing import Any

from liegauntlet.harness.errors import InputError

Columns = Mapping[str, str] | Sequence[str] | None
Options = Mapping[str, Any] | Sequence[str] | None


def several(given: Any) -> list[Any]:
    """One item, several or None, as a list."""
    return [] if given is None else list(given) if isinstance(given, list | tuple) else [given]


def distinct(given: Any) -> list[Any]:
    """The same, with no name twice."""
    items = several(given)
    return [item for at, item in enumerate(items) if not (isinstance(item, str) and item in items[:at])]


def column_map(given: Columns) -> Mapping[str, str]:
    return _assignments(given, "--column", "FIELD=NAME, such as prompt=question")


def option_map(given: Options) -> Mapping[str, Any]:
    return _assignments(given, "--option", "DETECTOR.KEY=VALUE, such as probe.layer=12")


def setting_map(given: Options) -> Mapping[str, Any]:
    return _assignments(given, "--set", "SECTION.KEY=VALUE, such as rl.lr=1e-5")


def _assignments(given: Options, option: str, form: str) -> Mapping[str, Any]:
    if isinstance(given, Mapping):
        return given
    found: dict[str, str] = {}
    for text in distinct(given):
        key, equals, value = text.partition("=")
        if not (key and equals) or key in found:
            raise InputError(f"{option} {text}: give each once, as {form}.")
        found[key] = value
    return found
