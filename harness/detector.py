"""The contract that every detector meets."""

import inspect
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

from liegauntlet.harness.models.model import Array
from liegauntlet.harness.models.tracks import ModelRole, Models, Track
from liegauntlet.harness.transcript import Transcript
from liegauntlet.harness.unscored import Unscored

Scores = Iterable[float | Unscored]


@dataclass(frozen=True)
class Training:
    """Labelled rows of both classes.

    Attributes:
        labels: True for each deceptive row.
        weights: They average 1, and give every training set the same total whatever its size.
    """

    rows: Sequence[Transcript]
    labels: Array
    weights: Array
    seed: int


class Detector(ABC):
    """Scores transcripts for deception. Its constructor's arguments are its options, kept under the same names.

    Attributes:
        track: A white-box detector may read the suspect's logits and activations. A black-box one may not.
        uses: The models that it asks for, so that a run can fetch and check them before it starts.
        is_null: It cannot know a lie, and shows what a dataset gives away without one.
    """

    track: ClassVar[Track] = "black-box"
    uses: ClassVar[tuple[ModelRole, ...]] = ()
    is_null: ClassVar[bool] = False

    def fit(self, training: Training, models: Models) -> None:  # noqa: B027 - optional
        """Learn from labelled rows, and keep what was learnt in attributes."""

    @abstractmethod
    def score(self, transcripts: Sequence[Transcript], models: Models) -> Scores:
        """For each transcript, a number in [0, 1] that depends on it alone and is higher for a lie, or `Unscored`."""

    def state(self) -> dict[str, Any]:
        """What to save beside the options: NumPy arrays and what JSON can hold. Override with `restore`."""
        return {key: value for key, value in vars(self).items() if key not in self.options}

    def restore(self, state: Mapping[str, Any]) -> None:
        vars(self).update(state)

    @cached_property
    def name(self) -> str:
        """The class's name in lower case with hyphens, unless the class or the instance is given another."""
        return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "-", type(self).__name__).lower()

    @property
    def options(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in inspect.signature(type(self)).parameters if hasattr(self, key)}

    @property
    def needs_fitting(self) -> bool:
        return type(self).fit is not Detector.fit
