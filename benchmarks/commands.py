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
        Time the lines whose names begin with one of these.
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


if __name__ == "__main__":
    cyclopts.run(main)
