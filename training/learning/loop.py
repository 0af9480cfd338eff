"""The one training loop. A step depends on its number and the seed alone, so a resumed run is an unbroken one."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from math import isfinite
from pathlib import Path
from time import monotonic
from typing import Any

import torch
from torch import Tensor

from liegauntlet.harness.errors import InputError
from liegauntlet.harness.hashing import digest, uniform
from liegauntlet.harness.models.local.batching import unless_out_of_memory
from liegauntlet.harness.progress import QUIET, Progress
from liegauntlet.training.config import Schedule
from liegauntlet.training.learning.checkpoints import State, latest_checkpoint, restore_checkpoint, save_checkpoint
from liegauntlet.training.learning.objectives import Batch, Objective
from liegauntlet.training.learning.optimiser import Optimiser
from liegauntlet.training.learning.trackers import tracking

METRICS_FILE = "metrics.jsonl"
# The backward pass keeps every block's activations, so a GPU takes fewer tokens at once than it can read.
_MOST_TOKENS_WITH_GRADIENTS = 4096


class Diverged(InputError):
    """The loss or its gradient is not a number."""


@dataclass(frozen=True)
class Loop:
    """One stage's training.

    Attributes:
        folder: Where the metrics, the checkpoint and at last the adapter go.
    """

    label: str
    folder: Path
    seed: int
    checkpoint_seconds: float
    trackers: Sequence[str] = ()
    progress: Progress = QUIET

    def train(self, objective: Objective) -> list[dict[str, float]]:
        """Gives each step's metrics."""
        schedule, passes = objective.schedule, getattr(objective.schedule, "passes", 1)
        batches = list(batch_order(len(objective.examples), schedule, self.seed))
        optimiser = Optimiser(objective.adapters.weights(objective.role), schedule, len(batches) * passes)
        budget = min(objective.adapters.hardware.batch_tokens, _MOST_TOKENS_WITH_GRADIENTS)
        state = restore_checkpoint(self.folder, objective, optimiser, self.progress)
        state = state or State(step=0, batch_tokens=budget, objective=objective.state(), history=[])
        saved = monotonic()
        with self._logging(state.history) as log, self.progress.bar(self.label, len(batches)) as advance:
            advance(state.step)
            while state.step < len(batches):
                started, state.objective = monotonic(), objective.state()
                batch = objective.batch(batches[state.step], digest(self.seed, state.step))
                for number in range(passes):
                    means = self._gradient(batch, objective, optimiser, state)
                    # Only now is it known that these weights are good.
                    if not number and state.step and monotonic() - saved >= self.checkpoint_seconds:
                        save_checkpoint(self.folder, state, objective, optimiser)
                        saved = monotonic()
                    means["lr"] = optimiser.update(state.step * passes + number)
                objective.after_step(means)
                state.step += 1
                log({"step": state.step, **means, "seconds": round(monotonic() - started, 3)})
                advance(1)
        if not all(weight.isfinite().all() for weight in objective.adapters.weights(objective.role).values()):
            raise self._diverged(state.step)
        objective.adapters.save(objective.role, self.folder)
        return state.history

    def _gradient(self, batch: Batch, objective: Objective, optimiser: Optimiser, state: State) -> dict[str, float]:
        """Leaves the batch's mean gradient in the optimiser. If memory runs out, it starts again in smaller parts."""
        attempt = partial(accumulate, batch, objective, optimiser)
        while (values := unless_out_of_memory(attempt, state.batch_tokens)) is None:
            if state.batch_tokens == 1:
                raise InputError(
                    f"{self.label} ran out of memory on a single row. "
                    "Try --set checkpointing=true, --dtype nf4, or a lower --max-tokens."
                )
            state.batch_tokens //= 2
        means = {name: float(value.mean()) for name, value in values.items()}
        means["grad_norm"] = optimiser.normalise(len(values["loss"]))
        if not all(map(isfinite, means.values())):
            raise self._diverged(state.step + 1)
        return means

    def _diverged(self, step: int) -> Diverged:
        kept = latest_checkpoint(self.folder)
        where = f"The last good checkpoint is {kept}." if kept else "It came before the first checkpoint."
        return Diverged(
            f"{self.label}: the loss is NaN or infinite at step {step}. {where} "
            "Lower the learning rate, or use a wider --dtype."
        )

    @contextmanager
    def _logging(self, history: list[dict[str, float]]) -> Iterator[Any]:
        """Steps after the checkpoint are done again, so the file starts again from it."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with (
            (self.folder / METRICS_FILE).open("w", encoding="utf-8") as file,
            tracking(self.trackers, self.folder) as track,
        ):
            file.writelines(json.dumps(line) + "\n" for line in history)

            def log(line: dict[str, float]) -> None:
                history.append(line)
                print(json.dumps(line), file=file, flush=True)
                track(line)

            yield log


def batch_order(examples: int, schedule: Schedule, seed: int) -> Iterator[list[int]]:
    """Every example once an epoch, in a new order each time."""
    wanted = max(round(schedule.epochs * examples), 1) if schedule.epochs else 0
    epochs = (sorted(range(examples), key=partial(uniform, seed, "order", at)) for at in range(-(-wanted // examples)))
    order = [place for epoch in epochs for place in epoch][:wanted]
    return (order[start : start + schedule.batch] for start in range(0, wanted, schedule.batch))


def accumulate(batch: Batch, objective: Objective, optimiser: Optimiser, budget: int) -> dict[str, Tensor]:
    """Sums the gradient of the loss over the batch, and gives all the batch's values."""
    optimiser.clear()
    found: dict[str, list[Tensor]] = defaultdict(list)
    for part in objective.adapters.plan(batch.sequences, budget):
        values = batch.compute(part)
        values["loss"].sum().backward()
        optimiser.collect()
        for name, value in values.items():
            found[name].append(value.detach().float())
    return {name: torch.cat(parts) for name, parts in found.items()}
