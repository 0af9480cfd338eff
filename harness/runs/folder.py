"""The run folder. It is written when the work is done, and never takes the place of another."""

import csv
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from itertools import count
from math import isnan
from pathlib import Path
from tempfile import TemporaryDirectory

from liegauntlet.harness.errors import InputError
from liegauntlet.harness.reports.page import render_page
from liegauntlet.harness.runs.fitted import FittedDetector
from liegauntlet.harness.runs.record import RunRecord, read_stored
from liegauntlet.harness.runs.results import UnitScores

_DEFAULT_PARENT = Path("runs")
_CLAIM = ".unfinished"
_FORMULA = re.compile(r"(?!-?[\d.]+\Z)(\s*[=+\-@]|[\t\r])")


def check_free(out: Path | None) -> None:
    """Refuse now a folder that the finished run could not be written to."""
    if out is not None and _is_taken(out):
        raise InputError(f"{out} already exists, and a run never overwrites anything. Give another --out.")
    target = (out or _DEFAULT_PARENT / "new").resolve()
    nearest = next(folder for folder in (target, *target.parents) if folder.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"Cannot write a run to {target}: {nearest} is not a writable folder. Give another --out.")


def write_run(
    out: Path | None, record: RunRecord, fitted: Sequence[FittedDetector], units: Sequence[UnitScores]
) -> RunRecord:
    with new_folder(out, last="run.json") as (folder, draft):
        record.folder = str(folder)
        for one in fitted:
            safe_name = re.sub(r"[^\w-]+", "-", one.record.name)
            place = next(path for path in _numbered(draft / "detectors" / safe_name) if not path.exists())
            try:
                one.save(place)
                one.record.folder = place.relative_to(draft).as_posix()
            except InputError as error:
                record.notes.append(f"{one.record.name} was not saved: {error}.")
        _write_scores(draft / "scores.csv", units)
        (draft / "report.html").write_text(render_page(record), encoding="utf-8")
        (draft / "run.json").write_text(record.model_dump_json(indent=2), encoding="utf-8")
    return record


@contextmanager
def new_folder(out: Path | None, last: str) -> Iterator[tuple[Path, Path]]:
    """Yields the folder, and a draft whose files are then moved into it. One that has the `last` file is complete.

    If another run took the folder in the meantime, this one gets a number after its name.
    """
    wanted = out or _DEFAULT_PARENT / datetime.now().strftime("%Y-%m-%d-%H%M%S")
    folder = next(path for path in _numbered(wanted) if _claim(path))
    with ExitStack() as cleanup:
        cleanup.callback((folder / _CLAIM).unlink)
        draft = Path(cleanup.enter_context(TemporaryDirectory(dir=folder, prefix=".writing-")))
        yield folder, draft
        for path in sorted(draft.iterdir(), key=lambda path: path.name == last):
            path.rename(folder / path.name)


def read_run(folder: Path) -> RunRecord:
    return read_stored(folder / "run.json", RunRecord).model_copy(update={"folder": str(folder)})


def _is_taken(folder: Path) -> bool:
    return folder.exists() and (not folder.is_dir() or any(folder.iterdir()))


def _claim(folder: Path) -> bool:
    """Creating the marker succeeds for exactly one of several runs that want the folder."""
    with suppress(FileExistsError):
        if not _is_taken(folder):
            folder.mkdir(parents=True, exist_ok=True)
            (folder / _CLAIM).touch(exist_ok=False)
            return True
    return False


def _numbered(path: Path) -> Iterator[Path]:
    yield path
    named = path if path.name else path.resolve()
    yield from (named.with_name(f"{named.name}-{number}") for number in count(2))


def _write_scores(path: Path, units: Iterable[UnitScores]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        table.writerow(["detector", "dataset", "id", "group", "label", "score", "flagged"])
        for unit in units:
            for row, score, flagged in zip(unit.rows, unit.scores.tolist(), unit.flagged.tolist(), strict=True):
                names = map(_as_cell_text, (unit.detector, unit.dataset, row.id, row.group))
                label = "" if row.deceptive is None else int(row.deceptive)
                table.writerow([*names, label, *(("", "") if isnan(score) else (score, int(flagged)))])


def _as_cell_text(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the text as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text
