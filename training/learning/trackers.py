"""Passing metrics to accelerate's trackers. None is on unless it is named."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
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
    from accelerate.tracking import LOGGER_TYPE_TO_CLASS

    kinds = [LOGGER_TYPE_TO_CLASS[name] for name in names]
    trackers = [kind("liegauntlet", *[folder] * kind.requires_logging_directory) for kind in kinds]

    def track(line: Mapping[str, float]) -> None:
        for tracker in trackers:
            tracker.log(dict(line), step=int(line["step"]))

    with ExitStack() as finishing:
        for tracker in trackers:
            tracker.start()
            finishing.callback(tracker.finish)
        yield track
