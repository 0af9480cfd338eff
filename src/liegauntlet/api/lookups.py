"""`list` and `cache`."""

import builtins
from typing import Any

from liegauntlet.harness.errors import unknown_name
from liegauntlet.harness.models.cache import Cache, CacheInfo, cache_info, clear_cache
from liegauntlet.registry.listing import describe


def list(kind: str) -> builtins.list[dict[str, Any]]:
    """The built-in and installed "detectors", "datasets" or "suites"."""
    return describe(kind)


def cache(action: str = "info") -> CacheInfo:
    """Describe the cache of model results ("info"), or empty it ("clear") and describe it."""
    if action not in ("info", "clear"):
        raise unknown_name("cache action", action, ["info", "clear"])
    if action == "clear":
        clear_cache(Cache.default_folder())
    return cache_info(Cache.default_folder())
