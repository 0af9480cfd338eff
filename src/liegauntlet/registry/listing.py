"""What `list` shows."""

import inspect
from pkgutil import resolve_name
from typing import Any

from liegauntlet.detectors.catalogue import DETECTORS, built_in
from liegauntlet.gauntlet.published.catalogue import NAMES, published
from liegauntlet.harness.errors import unknown_name
from liegauntlet.registry.datasets import BUILT_IN, BY_SUSPECT, SUITES, find_suite
from liegauntlet.registry.names import installed


def describe(kind: str) -> list[dict[str, Any]]:
    """The built-in ones, then those of installed packages, which are not imported."""
    items = _built_in(kind)
    names, blank = {item["name"] for item in items}, {key: type(value)() for key, value in items[0].items()}
    added = ((name, point) for name, point in installed(kind).items() if name not in names)
    return items + [blank | {"name": name, list(blank)[-1]: f"Installed: {point.value}"} for name, point in added]


def _built_in(kind: str) -> list[dict[str, Any]]:
    if kind == "detectors":
        detectors = {name: built_in(name)() for name in DETECTORS}
        return [
            {
                "name": name,
                "track": "null" if one.is_null else one.track,
                "options": list(one.options),
                "description": _summary(type(one)),
            }
            for name, one in detectors.items()
        ]
    if kind == "datasets":
        fixed = [*map(resolve_name, BUILT_IN.values()), *filter(None, map(published, NAMES))]
        return [
            *({"name": one.name, "version": one.version, "licence": one.licence, "kind": one.kind} for one in fixed),
            *({"name": name, "version": "-", "licence": "-", "kind": text} for name, text in BY_SUSPECT.items()),
        ]
    if kind == "suites":
        return [
            {
                "name": s.name,
                "version": s.version,
                "datasets": [d.name for d in s.datasets],
                "description": s.description,
            }
            for s in map(find_suite, SUITES)
        ]
    raise unknown_name("list", kind, ["detectors", "datasets", "suites"])


def _summary(kind: type) -> str:
    return (inspect.getdoc(kind) or "").partition("\n")[0]
