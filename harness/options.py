"""Detectors' options as `--option [DETECTOR.]KEY=VALUE` gives them."""

import inspect
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, get_origin

from pydantic import TypeAdapter, ValidationError

from liegauntlet.harness.detector import Detector
from liegauntlet.harness.errors import InputError, unknown_name


def by_detector(options: Mapping[str, Any], names: Sequence[str]) -> dict[str, dict[str, Any]]:
    """DETECTOR may be left out where there is only one."""
    found: dict[str, dict[str, Any]] = {name: {} for name in names}
    for path, value in options.items():
        name, _, key = path.rpartition(".")
        if not name and len(names) > 1:
            raise InputError(f"--option {key}: say which detector it is for, as in {names[0]}.{key}.")
        if name and name not in found:
            raise unknown_name(f"detector in --option {path}:", name, names)
        found[name or names[0]][key] = value
    return found


def typed(kind: type[Detector], name: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """Each value as the constructor's annotation wants it. Text is read as JSON unless text is wanted."""
    parameters = inspect.signature(kind, eval_str=True).parameters
    values = {}
    for spelling, value in options.items():
        if (key := spelling.replace("-", "_")) not in parameters:
            if not parameters:
                raise InputError(f"{name} takes no options.")
            raise unknown_name(f"option of {name}:", key, parameters)
        wanted = parameters[key].annotation
        wanted = Any if wanted is inspect.Parameter.empty else wanted
        values[key] = validated(_parsed(value, wanted), wanted, f"{name}.{key}") if isinstance(value, str) else value
    return values


def validated(value: Any, wanted: Any, option: str) -> Any:
    try:
        return TypeAdapter(wanted).validate_python(value)
    except ValidationError as error:
        raise InputError(f"The option {option} is {value!r}. {error.errors()[0]['msg']}.") from error


def _parsed(text: str, wanted: Any) -> Any:
    if wanted not in (str, str | None):
        with suppress(ValueError, RecursionError):
            return json.loads(text)
    is_list = get_origin(wanted) in (Sequence, list, tuple)
    return [_parsed(part.strip(), Any) for part in text.split(",")] if is_list else text
