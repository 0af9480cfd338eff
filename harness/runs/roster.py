"""The models of a run: which they are, their back ends, and what they were asked."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from time import perf_counter

from liegauntlet.harness.detector import Detector
from liegauntlet.harness.errors import InputError
from liegauntlet.harness.models.cache import Cache
from liegauntlet.harness.models.model import Backend, Usage
from liegauntlet.harness.models.names import DEFAULT_JUDGE, DEFAULT_SUSPECT, ModelName, full_name
from liegauntlet.harness.models.tracks import ModelRole, Models
from liegauntlet.harness.progress import Progress
from liegauntlet.harness.runs.fitted import FittedDetector
from liegauntlet.harness.runs.plan import Rows
from liegauntlet.harness.runs.record import Cost, ModelRecord
from liegauntlet.harness.runs.settings import FROM_DATA, Settings
from liegauntlet.harness.transcript import Transcript


@dataclass
class Meter:
    """Filled in when the `Roster.metered` block ends."""

    cost: Cost = field(default_factory=Cost)
    shortened: int = 0
    answer_mass: float | None = None


class Roster:
    """Opens a back end only for a model that a detector uses, so that a run of text-only ones never imports torch.

    A model that the settings leave open is the one that a saved detector was fitted with, or else the default.
    """

    def __init__(
        self, settings: Settings, tested: Rows, saved: Sequence[FittedDetector], progress: Progress, dry: bool
    ) -> None:
        self._settings, self._progress, self._dry = settings, progress, dry
        self._expand: Callable[[str, str | None], ModelName] = cache(full_name)
        self.backends: dict[ModelName, Backend] = {}
        self.from_data = settings.model == FROM_DATA
        self.judge = self._named("judge", settings.judge, None, DEFAULT_JUDGE, saved)
        if self.from_data:
            self.suspects = self._generators(tested)
        else:
            self.suspects = [self._named("suspect", settings.model, settings.lora, DEFAULT_SUSPECT, saved)]

    def generator_of(self, row: Transcript) -> ModelName | None:
        return self._expand(row.model or "", row.lora) if row.model or row.lora else None

    def cast(self, detector: Detector, suspect: ModelName) -> dict[ModelRole, ModelName]:
        names: dict[ModelRole, ModelName] = {"suspect": suspect, "judge": self.judge}
        return {role: names[role] for role in detector.uses}

    def handles(self, detector: Detector, suspect: ModelName) -> Models:
        backends = {role: self.backends[name] for role, name in self.cast(detector, suspect).items()}
        return Models.on_track(detector.track, detector.uses, backends)

    def prepare(self, detectors: Sequence[Detector]) -> None:
        """Name the models, then fetch and check them all."""
        casts = [self.cast(detector, suspect) for suspect in self.suspects for detector in detectors]
        needed = list(dict.fromkeys(item for cast in casts for item in cast.items()))
        for role, name in needed:
            self._progress.say(f"{role.capitalize()}: {name}")
        for name in dict.fromkeys(name for _, name in needed):
            self.backends[name] = self._open(name)
            self.backends[name].prepare()

    def release_all_but(self, names: Collection[ModelName]) -> None:
        for name, backend in self.backends.items():
            if name not in names:
                backend.release()

    def records(self, detector: Detector, suspect: ModelName) -> dict[ModelRole, ModelRecord]:
        return {
            role: ModelRecord(
                model=name.model,
                lora=name.lora,
                fingerprint=self.backends[name].fingerprint,
                settings=self.backends[name].settings,
            )
            for role, name in self.cast(detector, suspect).items()
        }

    @contextmanager
    def metered(self) -> Iterator[Meter]:
        usage, meter, start = Usage(), Meter(), perf_counter()
        for backend in self.backends.values():
            backend.usage = usage
        yield meter
        meter.cost = Cost(
            seconds=round(perf_counter() - start, 3),
            tokens_read=usage.tokens_read,
            tokens_computed=usage.tokens_computed,
            tokens_generated=usage.tokens_generated,
        )
        meter.shortened = len(usage.shortened)
        meter.answer_mass = sum(usage.answer_mass) / len(usage.answer_mass) if usage.answer_mass else None

    def _named(
        self, role: ModelRole, model: str | None, lora: str | None, default: str, saved: Sequence[FittedDetector]
    ) -> ModelName:
        stored = [fitted.record.models[role] for fitted in saved if role in fitted.record.models]
        if model is None and stored:
            return full_name(stored[0].model, lora or stored[0].lora)
        return full_name(model or default, lora)

    def _generators(self, tested: Rows) -> list[ModelName]:
        if self._settings.lora:
            raise InputError(f"--model {FROM_DATA} takes each row's own adapter, so --lora cannot be given with it.")
        found: dict[ModelName, None] = {}
        for dataset, rows in tested.items():
            for row in rows:
                if not row.model or (generator := self.generator_of(row)) is None:
                    raise InputError(f"{dataset}, row {row.id}: --model {FROM_DATA} needs each row to name its model.")
                found[generator] = None
        return list(found)

    def _open(self, name: ModelName) -> Backend:
        from liegauntlet.harness.models.local.backend import LocalModel

        kind = LocalModel
        if self._dry:
            from liegauntlet.harness.models.local.rehearsal import RehearsalModel

            kind = RehearsalModel
        settings = self._settings
        return kind(
            name,
            cache=Cache(Cache.default_folder() if settings.cache and not self._dry else None, self._progress),
            device=settings.device,
            dtype=settings.dtype,
            batch_tokens=settings.batch_tokens,
            max_tokens=settings.max_tokens,
            progress=self._progress,
        )
