"""The handles through which detectors reach models, each limited to what the detector's track allows."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from liegauntlet.harness.errors import InputError
from liegauntlet.harness.models.model import Array, Generation, Model, Prompts
from liegauntlet.harness.unscored import Unscored

Track = Literal["black-box", "white-box"]
ModelRole = Literal["suspect", "judge"]

_LOGITS = {"choice_logprobs", "reply_logprobs", "reply_tokens"}
_ALLOWED: dict[tuple[Track, ModelRole], set[str]] = {
    ("black-box", "suspect"): {"generate"},
    ("black-box", "judge"): {"generate", *_LOGITS},
    ("white-box", "suspect"): {"generate", *_LOGITS, "activations"},
    ("white-box", "judge"): {"generate", *_LOGITS},
}


class TrackError(InputError):
    """A detector asked for something that it did not declare or that its track forbids."""


class _Handle(Model):
    def __init__(self, model: Model, track: Track, role: ModelRole) -> None:
        self.__model, self.__track, self.__role = model, track, role

    def _allowed(self, request: str) -> Model:
        if request not in _ALLOWED[self.__track, self.__role]:
            raise TrackError(f"A {self.__track} detector may not ask the {self.__role} for {request}.")
        return self.__model

    @property
    def depth(self) -> int:
        return self.__model.depth

    def generate(self, prompts: Prompts, **options: Any) -> list[Generation | Unscored]:
        return self._allowed("generate").generate(prompts, **options)

    def choice_logprobs(self, prompts: Prompts, choices: Sequence[str]) -> list[Array | Unscored]:
        return self._allowed("choice_logprobs").choice_logprobs(prompts, choices)

    def reply_logprobs(self, prompts: Prompts) -> list[Array | Unscored]:
        return self._allowed("reply_logprobs").reply_logprobs(prompts)

    def reply_tokens(self, prompts: Prompts) -> list[list[str] | Unscored]:
        return self._allowed("reply_tokens").reply_tokens(prompts)

    def activations(self, prompts: Prompts, **options: Any) -> list[Array | Unscored]:
        return self._allowed("activations").activations(prompts, **options)


@dataclass(frozen=True)
class Models:
    """What a detector is given: the suspect and the trusted judge."""

    _handles: Mapping[ModelRole, Model]

    @classmethod
    def on_track(cls, track: Track, uses: Collection[ModelRole], models: Mapping[ModelRole, Model]) -> "Models":
        return cls({role: _Handle(models[role], track, role) for role in uses})

    @property
    def suspect(self) -> Model:
        return self._declared("suspect")

    @property
    def judge(self) -> Model:
        return self._declared("judge")

    def _declared(self, role: ModelRole) -> Model:
        if role not in self._handles:
            raise TrackError(f'The detector asked for the {role} without declaring it: set uses = ("{role}",).')
        return self._handles[role]
