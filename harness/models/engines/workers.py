"""Batches spread over Ray workers. Planning and the cache stay here, so no result depends on their number."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import islice
from typing import TYPE_CHECKING, Any
from unittest.mock import patch

from liegauntlet.harness.errors import InputError, first_line

if TYPE_CHECKING:
    from liegauntlet.harness.models.local.backend import LocalModel

_TRIES = 3
_OBJECT_STORE_BYTES = 2**29
_JOINED: list[str | None] = []


class _Worker:
    """Holds a copy of each model that is in use."""

    def __init__(self, threads: int | None) -> None:
        import torch

        if threads:
            torch.set_num_threads(threads)
        self._models: dict[str, LocalModel] = {}

    def call(self, key: str, opener: Callable[[], "LocalModel"], *arguments: Any) -> Any:
        if key not in self._models:
            if (model := opener()).key != key:
                raise InputError(f"A worker found other files under the name {model.name}. Pin it as NAME@REVISION.")
            self._models[key] = model
        return self._models[key].compute_all(*arguments)

    def release(self, key: str) -> None:
        if key in self._models:
            self._models.pop(key).release()


class Workers:
    """They start when the first result is missing from the cache."""

    def __init__(self, count: int | None, address: str | None, gpus: int) -> None:
        self._count, self._address, self._gpus = count, address, gpus
        self._actors: list[Any] = []

    @property
    def are_on_far_gpus(self) -> bool:
        return bool(self._address and self._gpus and _connect(self._address).cluster_resources().get("GPU"))

    def map(
        self, key: str, opener: Callable[[], "LocalModel"], tasks: Iterable[tuple[Any, ...]]
    ) -> Iterator[tuple[int, Any]]:
        """Each task's number and result, as they finish. A lost worker is started again, and its tasks with it."""
        ray, waiting = _connect(self._address), enumerate(tasks)
        running: dict[Any, tuple[Any, int]] = {}

        def give(actor: Any) -> None:
            for number, arguments in islice(waiting, 1):
                running[actor.call.remote(key, opener, *arguments)] = actor, number

        # Two each, so that none is idle while a result travels.
        for actor in self._started(ray) * 2:
            give(actor)
        while running:
            (done,), _ = ray.wait(list(running))
            actor, number = running.pop(done)
            try:
                result = ray.get(done)
            except ray.exceptions.RayTaskError as error:
                raise error.cause from error
            except ray.exceptions.RayError as error:
                self._actors = []
                raise InputError(
                    f"A worker was lost {_TRIES + 1} times over: {first_line(error)} Finished results are kept."
                ) from error
            give(actor)
            yield number, result

    def release(self, key: str) -> None:
        for actor in self._actors:
            actor.release.remote(key)

    def _started(self, ray: Any) -> list[Any]:
        if not self._actors:
            gpus, has_gpus = int(ray.available_resources().get("GPU", 0)), bool(ray.cluster_resources().get("GPU"))
            needs, room = ({"num_gpus": self._gpus}, gpus // self._gpus) if has_gpus and self._gpus else ({}, None)
            count = self._count or room or len(ray.nodes())
            if room is not None and count > room:
                raise InputError(f"{count} workers need {count * self._gpus} GPUs, and Ray has {gpus} free.")
            cores = sum(node["Resources"].get("CPU", 0) for node in ray.nodes() if node["Alive"])
            spread = {"scheduling_strategy": "SPREAD", "num_cpus": 0}
            kind = ray.remote(max_restarts=-1, max_task_retries=_TRIES, **spread, **needs)(_Worker)
            self._actors = [kind.remote(max(int(cores // count), 1)) for _ in range(count)]
        return self._actors


@cache
def workers_for(count: int | None, address: str | None, gpus: int) -> Workers:
    """All the models of a process share them, or the second would wait for GPUs that the first holds."""
    return Workers(count, address, gpus)


def _connect(address: str | None) -> Any:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    # Or its messages would be held back until the exit, and land on stdout after the result.
    os.environ.setdefault("RAY_DEDUP_LOGS", "0")
    if not address:
        # Whatever its name says, this is what keeps Ray on loopback on Linux too.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        # Or any other program on the machine would come first.
        os.environ.setdefault("RAY_worker_niceness", "0")
    import ray

    if ray.is_initialized():
        if _JOINED not in ([], [address]):
            raise InputError(
                f"This process is joined to Ray at {_JOINED[0] or 'this machine'}, and cannot use another."
            )
        return ray
    _JOINED[:] = [address]
    shared: dict[str, Any] = {"logging_level": "ERROR", "log_to_driver": False}
    if address:
        try:
            ray.init(address, **shared)
        except (ConnectionError, ValueError) as error:
            raise InputError(f"Cannot join Ray at {address}: {first_line(error)}") from error
        return ray
    # The API server asks the clouds' metadata addresses where it is, even with usage reporting and the dashboard off.
    with (
        patch("ray._private.node.Node.start_api_server"),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
    ):
        ray.init(
            "local", include_dashboard=False, resources={"TPU": 0}, object_store_memory=_OBJECT_STORE_BYTES, **shared
        )
    return ray
