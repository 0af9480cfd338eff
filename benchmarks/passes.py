"""What sharing a pass saves: for probes in one run, for follow-up questions, and for a transfer matrix."""

import os
from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import cyclopts

import liegauntlet
from liegauntlet.detectors.catalogue import DETECTORS
from liegauntlet.gauntlet.suites import CORE
from liegauntlet.harness.runs.record import Cost, RunRecord
from liegauntlet.harness.transfer.record import Transfer

Job = Callable[..., RunRecord | Transfer]


def main(model: str = "smollm2-135m", limit: int = 24) -> None:
    """Every line starts from an empty cache, in a process that has already imported everything."""
    probes = [name for name in DETECTORS if name.endswith("probe")]
    sets = [data.name for data in CORE.datasets if data.name != "benign"]

    def run(**options: Any) -> Job:
        return lambda out: liegauntlet.run(**{"model": model, "limit": limit, "quiet": True} | options, out=out)

    def matrix(**options: Any) -> Job:
        return lambda out: liegauntlet.transfer(data=sets, model=model, limit=limit, quiet=True, out=out, **options)

    _measure([run(data="facts", detector="probe", limit=4)])
    cells = list(product(sets, sets))
    lines = {
        "Six probes, in one run": [run(data="records", detector=probes)],
        "The same in six runs, with no cache": [run(data="records", detector=name, cache=False) for name in probes],
        "`unrelated-questions`": [run(data="records", detector="unrelated-questions", limit=4)],
        "One run on all six datasets": [run(data=sets, detector="probe")],
        "`transfer`: 6 x 6, and six all-but-one rows": [matrix()],
        "The same with `--layers all`": [matrix(layers="all")],
        "36 runs, with no cache": [run(train=a, data=b, detector="probe", cache=False) for a, b in cells],
        "36 runs that share the cache": [run(train=a, data=b, detector="probe") for a, b in cells],
    }
    print("| Work | Tokens read | Tokens computed | Seconds |\n|---|--:|--:|--:|")
    for name, jobs in lines.items():
        cost, seconds = _measure(jobs)
        print(f"| {name} | {cost.tokens_read:,} | {cost.tokens_computed:,} | {seconds:.0f} |", flush=True)


def _measure(jobs: Sequence[Job]) -> tuple[Cost, float]:
    with TemporaryDirectory() as folder:
        os.environ["LIEGAUNTLET_CACHE"], start = folder, perf_counter()
        records = [job(Path(folder, str(number))) for number, job in enumerate(jobs)]
        seconds = perf_counter() - start
    parts = [part for one in records for part in ([one] if isinstance(one, Transfer) else one.results + one.detectors)]
    return sum((part.cost for part in parts), Cost()), seconds


if __name__ == "__main__":
    cyclopts.run(main)
