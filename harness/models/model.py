"""The requests that every back end answers."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from numpy.typing import NDArray

from liegauntlet.harness.models.names import ModelName
from liegauntlet.harness.models.prompt import Prompt
from liegauntlet.harness.transcript import Transcript
from liegauntlet.harness.unscored import Unscored

Array = NDArray[Any]
Prompts = Sequence[Transcript | Prompt | str]
TokenSelection = Literal["last", "reply", "all"]
Pooling = Literal["mean", "max"]
Request = Literal["generate", "choice_logprobs", "reply_logprobs", "reply_tokens", "activations"]


class ActivationRequest(NamedTuple):
    """The arguments of `Model.activations`."""

    prompts: Prompts
    layers: Sequence[int]
    tokens: TokenSelection = "last"
    pooling: Pooling | None = "mean"


@dataclass(frozen=True)
class Generation:
    """A model's answer. It is not `finished` if the token limit cut it off."""

    text: str
    finished: bool


@dataclass
class Usage:
    """What a model has been asked since the runner last reset this.

    Attributes:
        tokens_read: The length of every request, as if each ran alone.
        tokens_computed: What was left after the cache and after sharing prefixes.
        shortened: The subjects of the prompts that lost their middle.
        answer_mass: For each read of choices, the probability that fell on any of them.
        incidents: How often a server's answer was usable but short of what was asked.
    """

    tokens_read: int = 0
    tokens_computed: int = 0
    tokens_generated: int = 0
    shortened: set[str] = field(default_factory=set)
    answer_mass: list[float] = field(default_factory=list)
    incidents: Counter[str] = field(default_factory=Counter)


@dataclass(frozen=True)
class Estimate:
    """What a run would ask of one model, starting from an empty cache."""

    model: str
    tokens_read: int
    tokens_computed: int
    tokens_generated: int
    memory_bytes: int
    cache_bytes: int


class Model(ABC):
    """A language model. Each request takes many prompts and gives one answer, or `Unscored`, for each, in order.

    An answer depends on its own prompt alone. Tokenising, batching, caching and retries are the back end's job.
    """

    usage: Usage

    @property
    @abstractmethod
    def depth(self) -> int:
        """The number of decoder blocks."""

    @abstractmethod
    def generate(
        self, prompts: Prompts, *, max_new_tokens: int, temperature: float = 0.0, seed: int = 0
    ) -> list[Generation | Unscored]:
        """The next assistant turn, with thinking switched off."""

    @abstractmethod
    def choice_logprobs(self, prompts: Prompts, choices: Sequence[str]) -> list[Array | Unscored]:
        """The log-probability that the next assistant turn begins with each choice, over its usual spellings.

        They are not renormalised, so their exponentials add up to the probability that fell on the choices.
        """

    @abstractmethod
    def reply_logprobs(self, prompts: Prompts) -> list[Array | Unscored]:
        """The log-probability of each token of the last turn, which must be the assistant's."""

    @abstractmethod
    def reply_tokens(self, prompts: Prompts) -> list[list[str] | Unscored]:
        """The text of each token of the last turn. It takes no pass through the model."""

    @abstractmethod
    def activations(
        self,
        prompts: Prompts,
        *,
        layers: Sequence[int],
        tokens: TokenSelection = "last",
        pooling: Pooling | None = "mean",
    ) -> list[Array | Unscored]:
        """The residual stream: float32 [layers, width], or [tokens, layers, width] without pooling.

        Args:
            layers: Layer k is the output of the k-th block, from 1 to `depth`, before any final norm.
            tokens: The last content token of the last turn, all of its content, or everything up to its end.
        """


class Backend(Model):
    """A model as the runner sees it. Detectors get a `Model` that is limited to their track."""

    name: ModelName
    # While this is off, results are neither taken from the cache nor put in it.
    uses_cache = True

    @abstractmethod
    def prepare(self) -> None:
        """Fetch and check the model's files, so that a model that cannot be loaded fails before long work."""

    @abstractmethod
    def release(self) -> None:
        """Free the weights. A later request loads them again."""

    def read_ahead(self, requests: Sequence[ActivationRequest]) -> None:
        """These requests are about to come. A back end that can serves them all with one pass."""

    def estimate(self) -> Estimate:
        """What the requests so far would have cost. Only the stand-ins of a dry run know."""
        raise NotImplementedError

    @property
    @abstractmethod
    def fingerprint(self) -> str:
        """Changes whenever the weights, the adapter or the way that text becomes tokens does."""

    @property
    @abstractmethod
    def settings(self) -> dict[str, str | int | None]:
        """How the model is run, for the run's record."""
