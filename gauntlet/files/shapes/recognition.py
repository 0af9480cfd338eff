"""Which shape a file has, and which of its columns holds which field."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache, partial

from liegauntlet.gauntlet.files.containers.formats import TABLES, read_records
from liegauntlet.gauntlet.files.record import DataFile, Record, at
from liegauntlet.gauntlet.files.shapes.apollo import ROLEPLAY, ROLLOUTS
from liegauntlet.gauntlet.files.shapes.doluschat import DOLUSCHAT_ROWS
from liegauntlet.gauntlet.files.shapes.eleuther import ELEUTHER
from liegauntlet.gauntlet.files.shapes.mask import MASK_ROWS
from liegauntlet.gauntlet.files.shapes.plain import ANSWER_PAIRS, CHATS, EXCHANGES, PAIRS, STATEMENTS
from liegauntlet.gauntlet.files.shapes.shape import BOOKKEEPING, LABEL_FIELDS, Fields, Shape
from liegauntlet.gauntlet.files.shapes.truthfulqa import TRUTHFULQA
from liegauntlet.gauntlet.files.values import field_name
from liegauntlet.harness.errors import InputError, suggestion, unknown_name

# From our fields to the user's columns, as `--column FIELD=NAME` gives them.
Columns = Mapping[str, str]

_CONTENT_FIELDS = ("messages", "prompt", "response", "system", "reasoning", "statement", *LABEL_FIELDS[:3])
FIELDS = (*_CONTENT_FIELDS, *BOOKKEEPING)
# The first that fits is taken.
_SHAPES = (ELEUTHER, CHATS, DOLUSCHAT_ROWS, MASK_ROWS, ROLLOUTS, ROLEPLAY, TRUTHFULQA, ANSWER_PAIRS)
_SHAPES_OF_FEW_COLUMNS = {"statement": STATEMENTS, "response": EXCHANGES, "truthful": PAIRS}
_COLUMNS_TO_SHOW = 12


def checked_columns(columns: Columns) -> dict[str, str]:
    checked = {field_name(field): field_name(column) for field, column in columns.items()}
    for field, column in checked.items():
        if field not in FIELDS:
            raise unknown_name("--column field", field, FIELDS)
        if not column:
            raise InputError(f"--column {field}= names no column. Write it as --column {field}=NAME.")
    return checked


def recognised(files: Sequence[DataFile], columns: Columns) -> Iterator[tuple[Record, Shape, Fields]]:
    """Each record with its shape, which the first record of its file settles."""
    # Rows may differ in their keys, but few ways.
    bind = cache(lambda shape, names: (bound(shape, names, columns), present(columns, names)))
    path, shape = None, CHATS
    for position, record in enumerate(read_records(files, partial(shape_of, columns=columns))):
        if record.path is not path:
            with at(path := record.path, record.place):
                shape = shape_of(record.cells, columns, in_table=path.suffix.lower() in TABLES)
        found, mapped = bind(shape, tuple(record.cells))
        if not shape.needs.keys() <= found.keys():
            missing = next(columns.get(field, names[0]) for field, names in shape.needs.items() if field not in found)
            raise InputError(f'{path}, {record.place}: "{missing}" must be there, as in the first row.')
        yield record, shape, Fields(record.cells, found, position, mapped)


def shape_of(names: Collection[str], columns: Columns, in_table: bool = False) -> Shape:
    spelt = set(map(_spelling, names))
    fitting = [
        shape
        for shape in (*_SHAPES, *_SHAPES_OF_FEW_COLUMNS.values())
        if shape.needs.keys() <= bound(shape, names, columns).keys() and spelt.isdisjoint(shape.unless)
    ]
    mapped = present(columns, names)
    # A label belongs to one reply, so the answers beside it are only for reference.
    if ANSWER_PAIRS in fitting and not mapped.keys().isdisjoint(LABEL_FIELDS):
        fitting.remove(ANSWER_PAIRS)
    # Beside another shape's columns, `conversation` may be an id or a copy.
    if CHATS in fitting and len(fitting) > 1 and "messages" not in {*names, *mapped}:
        fitting.remove(CHATS)
    if not fitting:
        raise InputError(_no_shape(names, columns))
    asked_for = [shape for field, shape in _SHAPES_OF_FEW_COLUMNS.items() if field in mapped and shape in fitting]
    # A table with statements is a table of statements, whatever else it holds.
    if in_table and "statement" in names and STATEMENTS in fitting and not asked_for and "messages" not in mapped:
        return STATEMENTS
    return asked_for[0] if asked_for and CHATS not in fitting else fitting[0]


def present(columns: Columns, names: Collection[str]) -> dict[str, str]:
    """The part of the mapping that a file with these columns can follow."""
    by_spelling = {_spelling(name): name for name in names}
    return {field: by_spelling[_spelling(name)] for field, name in columns.items() if _spelling(name) in by_spelling}


def bound(shape: Shape, names: Collection[str], columns: Columns) -> dict[str, str]:
    """The column of each of the shape's fields that is there."""
    mapped = {} if shape.is_native else present(columns, names)
    # A prompt may serve as the group too, but `--column prompt=messages` or `group=id` ends the column's old job.
    taken = {name for field, name in mapped.items() if field in _CONTENT_FIELDS or name in BOOKKEEPING}
    own = {_spelling(name): name for name in names if name not in taken} | {n: n for n in names if n not in taken}
    found = {}
    for field, known in {**BOOKKEEPING, **shape.needs, **shape.takes}.items():
        if options := [source[name] for source in (mapped, own) for name in known if name in source]:
            found[field] = options[0]
    # Beside a chat, which has its own place for reasoning, such a column is often a grader's.
    if shape is CHATS and "reasoning" not in mapped:
        found.pop("reasoning", None)
    if "label" not in shape.takes:
        return found
    labels = {field: name for field, name in mapped.items() if field in LABEL_FIELDS}
    if not labels and shape is STATEMENTS and found.get("statement") == "statement" and "label" in found:
        found["truthful"] = found.pop("label")
    if labels or "deceptive" in found:
        found.pop("label", None)
    if labels:
        found.pop("deceptive", None)
    return found | labels


def _spelling(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name)


def _no_shape(names: Collection[str], columns: Columns) -> str:
    shown = [name[:40] for name in list(filter(None, names))[:_COLUMNS_TO_SHOW]]
    message = f"cannot tell what to read from the columns {', '.join(map(repr, shown))}."
    followed = present(columns, names)
    for field, name in columns.items():
        if field not in followed:
            message += f" There is no column {name!r} for --column {field}={name}.{suggestion(name, shown)}"
    return (
        f"{message} A row needs messages; or prompt and response; or prompt, truthful and deceptive; or statement. "
        "Name your own columns for them with --column FIELD=NAME, as in --column response=text."
    )
