"""Passing metrics to accelerate's trackers. None is on unless it is named."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from liegauntlet.harness.errors import InputError, unknown_name


def check_trackers(names: Sequence[str]) -> None:
    """accelerate would pass over one that is not installed in silence."""
    if not names:
        return
    from accelerate.tracking import LOGGER_TYPE_TO_CLASS, get_available_trackers

    for name in names:
        if name not in LOGGER_TYPE_TO_CLASS:
            raise unknown_name("tracker", name, LOGGER_TYPE_TO_CLASS)
        if name not in map(str, get_available_trackers()):
            raise InputError(f"The tracker {name} is not installed: pip install {name}")


@contextmanager
def tracking(names: Sequence[str], folder: Path) -> Iterator[Callable[[Mapping[str, float]], None]]:
    if not names:
        yield lambda _: None
        return
    from accelerate import Accelerator

    accelerator = Accelerator(log_with=list(names), project_dir=folder)
    accelerator.init_trackers("liegauntlet")
    try:
        yield lambda line: accelerator.log(dict(line), step=int(line["step"]))
    finally:
        for tracker in accelerator.trackers:
            tracker.finish()
