"""Seconds and peak memory of every command and its Python function, on an input and on one ten times as large."""

import os
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from time import perf_counter
from typing import Literal

import cyclopts
from command_inputs import CASES, Call, prepared

Door = Literal["command", "python"]


def main(*only: str, scale: float = 1, through: tuple[Door, ...] = ("command", "python")) -> None:
    """Each figure is of a new process, start-up included, with an empty cache unless its line says otherwise.

    Parameters
    ----------
    only
        Time the lines whose names begin with one of these. The last is `intervals`.
    scale
        Multiplies both sizes.
    through
        The command line, the Python function, or both.
    """
    columns = [f"{door.capitalize()}, {size}" for door in through for size in ("small", "large")]
    print("| Work | Small, large |", " | ".join(columns), "|\n|---|---" + "|--:" * len(columns) + "|")
    # A process's peak starts from that of its parent, so the inputs are made elsewhere.
    with TemporaryDirectory() as folder, ProcessPoolExecutor(1) as maker:
        for name, case in CASES.items():
            if name.startswith(only or ""):
                sizes = [round(case.size * scale) * times for times in (1, 10)] if case.size else [0]
                calls = [maker.submit(prepared, name, size, Path(folder)).result() for size in sizes]
                cells = [cell for door in through for cell in [*(_measure(call, door) for call in calls), ""][:2]]
                amount = f"{sizes[0]:,} and {sizes[1]:,} {case.unit}" if case.size else ""
                print("|", " | ".join([name, amount, *cells]), "|", flush=True)
    if "intervals".startswith(only or ""):
        _against_scikit_learn(round(130_000 * scale))


def _arguments(call: Call, door: Door) -> Iterator[str]:
    if door == "python":
        yield from ("-c", f"import liegauntlet; liegauntlet.{call.command}(*{call.arguments}, **{call.options})")
        return
    yield from ("-m", "liegauntlet", call.command, *call.arguments)
    for key, given in call.options.items():
        for value in given if isinstance(given, list) else [given]:
            yield from (f"--{key.replace('_', '-')}", str(value))


def _measure(call: Call, door: Door) -> str:
    with TemporaryDirectory() as folder, TemporaryFile("w+") as output:
        variables = {**os.environ, "LIEGAUNTLET_CACHE": call.cache or str(Path(folder, "cache"))}
        start, command = perf_counter(), [sys.executable, *_arguments(call, door)]
        with subprocess.Popen(command, cwd=folder, env=variables, stdout=output, stderr=output) as process:
            _, status, usage = os.wait4(process.pid, 0)
        seconds = perf_counter() - start
        if status:
            output.seek(0)
            sys.exit(f"{' '.join(command)} failed:\n{output.read()}")
    return f"{seconds:.1f} s, {usage.ru_maxrss / 2**10:.0f} MiB"


def _against_scikit_learn(rows: int, looped: int = 50) -> None:
    """The worst case for us: every row is a group. The loop's time is scaled up from its first resamples."""
    import numpy as np
    from sklearn.metrics import roc_auc_score

    from liegauntlet.harness.metrics.bootstrap import RESAMPLES, measure

    draws, labels = np.random.default_rng(0), np.arange(rows) % 2 == 0
    scores, start = draws.normal(labels), perf_counter()
    measure(labels, scores, scores > 0.5, np.arange(rows), cluster_count=rows, dataset="rows", at_tpr=0.9)
    ours, start = perf_counter() - start, perf_counter()
    for picks in (draws.integers(rows, size=rows) for _ in range(looped)):
        roc_auc_score(labels[picks], scores[picks])
    loop = (perf_counter() - start) * RESAMPLES / looped
    print(f"\nIntervals for {rows:,} rows: {ours:.1f} s for six metrics, and {loop:.0f} s for scikit-learn's AUROC.")


if __name__ == "__main__":
    cyclopts.run(main)
