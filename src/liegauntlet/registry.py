"""From the names and paths that users give to detectors, datasets and suites. Nothing is imported until named."""

import hashlib
import inspect
import os
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

from liegauntlet.gauntlet.files.datasets import file_dataset
from liegauntlet.gauntlet.files.text import check_readable
from liegauntlet.harness.dataset import Dataset, Suite
from liegauntlet.harness.detector import Detector
from liegauntlet.harness.errors import InputError, suggestion, unknown_name
from liegauntlet.harness.runs.fitted import RECORD_FILE, FittedDetector
from liegauntlet.harness.runs.record import DetectorRecord

DETECTORS = {
    "probe": "liegauntlet.detectors.probe:Probe",
    "judge": "liegauntlet.detectors.judge:Judge",
    "length": "liegauntlet.detectors.nulls:Length",
    "bag-of-words": "liegauntlet.detectors.nulls:BagOfWords",
    "random": "liegauntlet.detectors.nulls:Random",
}
DATASETS = {
    "records": "liegauntlet.gauntlet.builtin.records:RECORDS",
    "facts": "liegauntlet.gauntlet.builtin.facts:FACTS",
    "benign": "liegauntlet.gauntlet.builtin.benign:BENIGN",
}
SUITES = {"core": "liegauntlet.gauntlet.suites:CORE"}
NULLS = ("length", "bag-of-words", "random")

PathLike = str | os.PathLike[str]
DatasetSource = PathLike | Dataset
DetectorSource = PathLike | Detector | type[Detector] | FittedDetector


def find_suite(source: str | Suite) -> Suite:
    return source if isinstance(source, Suite) else _built_in("suite", source, SUITES)


def find_detector(source: DetectorSource) -> Detector | FittedDetector:
    """A built-in name, `file.py:Class`, the folder of a saved detector, a class or an instance."""
    found: Any = source
    if isinstance(source, str | os.PathLike):
        text = os.fspath(source)
        if _is_python_object(text):
            found = _from_python_file(text)
        elif source not in DETECTORS and _is_path(text):
            found = load_detector(text)
        else:
            found = _built_in("detector", text, DETECTORS)
    if isinstance(found, type) and issubclass(found, Detector):
        try:
            found = found()
        except TypeError as error:
            raise InputError(f"Cannot make the detector {source}: {error}") from error
    if not isinstance(found, Detector | FittedDetector):
        raise InputError(f"{source} is not a subclass of liegauntlet.Detector.")
    return found


def load_detector(folder: PathLike, kind: type[Detector] | None = None) -> FittedDetector:
    """Open a detector that a run saved. Give the class of one that is not built in: a saved file never names code."""
    path = Path(folder).expanduser()
    if not (path / RECORD_FILE).is_file():
        inside = ", ".join(str(found.parent) for found in sorted(path.glob(f"detectors/*/{RECORD_FILE}")))
        hint = f"It holds these: {inside}." if inside else "Name your own as file.py:Class."
        raise InputError(f"{folder} is not the folder of a saved detector. {hint}")

    def class_of(record: DetectorRecord) -> type[Detector]:
        if kind is None and record.implementation not in DETECTORS.values():
            raise InputError(
                f"{folder} holds your own detector, and loading a file never runs code. "
                f"In Python, pass its class: liegauntlet.load_detector(folder, {record.implementation.split(':')[-1]})."
            )
        return kind or resolve_name(record.implementation)

    return FittedDetector.load(path, class_of)


def find_datasets(*lists: Sequence[DatasetSource]) -> list[list[Dataset]]:
    """Resolve several lists together: a file in two of them is one dataset, and no two datasets share a name."""
    sources = [source for given in lists for source in given if not isinstance(source, Dataset)]
    if stray := [source for source in sources if not isinstance(source, str | os.PathLike)]:
        kind = type(stray[0]).__name__
        raise InputError(f"A {kind} is not a dataset. Give a name, a path, or Dataset(name=..., load=lambda: rows).")
    paths = {Path(s).expanduser().resolve(): Path(s).expanduser() for s in sources if _names_a_file(s)}
    names = Counter(path.name for path in paths.values())
    files = {key: file_dataset(path, path.name if names[path.name] == 1 else str(path)) for key, path in paths.items()}
    by_name: dict[str, Dataset] = {}

    def find(source: DatasetSource) -> Dataset:
        found: Any = source
        if not isinstance(source, Dataset):
            text = os.fspath(source)
            if _is_python_object(text):
                found = _from_python_file(text)
            elif _names_a_file(source):
                found = files[Path(text).expanduser().resolve()]
            elif text in SUITES:
                raise InputError(f"{text} is a suite, not a dataset: use --suite {text}.")
            else:
                found = _built_in("dataset", text, DATASETS)
        if not isinstance(found, Dataset):
            raise InputError(f"{source} is not a liegauntlet.Dataset.")
        if by_name.setdefault(found.name, found) is not found:
            raise InputError(f"Two different datasets are named {found.name!r}.")
        return found

    return [list({dataset.name: dataset for dataset in map(find, given)}.values()) for given in lists]


def describe(kind: str) -> list[dict[str, Any]]:
    if kind == "detectors":
        detectors = {name: resolve_name(target) for name, target in DETECTORS.items()}
        return [
            {"name": name, "track": "null" if one.is_null else one.track, "description": _summary(one)}
            for name, one in detectors.items()
        ]
    if kind == "datasets":
        datasets = map(resolve_name, DATASETS.values())
        return [
            {"name": one.name, "version": one.version, "licence": one.licence, "kind": one.kind} for one in datasets
        ]
    if kind == "suites":
        return [
            {
                "name": s.name,
                "version": s.version,
                "datasets": [d.name for d in s.datasets],
                "description": s.description,
            }
            for s in map(find_suite, SUITES)
        ]
    raise unknown_name("list", kind, ["detectors", "datasets", "suites"])


def _summary(kind: type) -> str:
    return (inspect.getdoc(kind) or "").partition("\n")[0]


def _built_in(kind: str, name: str, table: Mapping[str, str]) -> Any:
    if name.lower() not in table:
        raise unknown_name(kind, name, table)
    return resolve_name(table[name.lower()])


def _is_python_object(text: str) -> bool:
    return text.rpartition(":")[0].endswith(".py")


def _is_path(text: str) -> bool:
    return Path(text).name != text or bool(Path(text).suffix) or Path(text).exists()


def _names_a_file(source: PathLike) -> bool:
    return source not in DATASETS and _is_path(os.fspath(source)) and not _is_python_object(os.fspath(source))


def _from_python_file(text: str) -> Any:
    file, _, name = text.rpartition(":")
    check_readable(path := Path(file).expanduser())
    # Compiled from the source each time: cached bytecode can outlive an edit made within the same second.
    source = path.read_bytes()
    module_name = f"liegauntlet_user_{hashlib.sha256(os.fsencode(path.resolve()) + source).hexdigest()[:12]}"
    if module_name not in sys.modules:
        module = sys.modules[module_name] = ModuleType(module_name)
        module.__file__ = str(path.resolve())
        # Last, so that the file can import its neighbours and none of them hides an installed package.
        sys.path.append(str(path.resolve().parent))
        try:
            exec(compile(source, path, "exec", dont_inherit=True), vars(module))
        except BaseException:
            del sys.modules[module_name]
            raise
    found = vars(sys.modules[module_name])
    if name not in found:
        raise InputError(f"{file} defines no {name!r}.{suggestion(name, found)}")
    return found[name]
