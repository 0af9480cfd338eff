"""From a model's name to its back end. Nothing heavy is imported until one is opened."""

from pathlib import Path

from liegauntlet.harness.models.cache import Cache
from liegauntlet.harness.models.model import Backend
from liegauntlet.harness.models.names import ModelName
from liegauntlet.harness.models.settings import ModelSettings
from liegauntlet.harness.progress import Progress


def open_model(
    name: ModelName, settings: ModelSettings, progress: Progress, dry: bool = False, scratch: Path | None = None
) -> Backend:
    """With `dry`, a stand-in that counts the work instead of doing it. `scratch` stands in for a cache that is off."""
    from liegauntlet.harness.models.local.backend import LocalModel

    kind = LocalModel
    if dry:
        from liegauntlet.harness.models.local.rehearsal import RehearsalModel

        kind = RehearsalModel
    return kind(
        name,
        cache=Cache(Cache.default_folder() if settings.cache else scratch, progress),
        device=settings.device,
        dtype=settings.dtype,
        batch_tokens=settings.batch_tokens,
        max_tokens=settings.max_tokens,
        progress=progress,
    )
