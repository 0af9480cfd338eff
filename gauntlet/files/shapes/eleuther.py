"""The files of EleutherAI's gauntlet: chats whose label is `y`, with 1 for deceptive."""

from dataclasses import replace

from liegauntlet.gauntlet.files.shapes.plain import CHATS
from liegauntlet.gauntlet.files.shapes.shape import Fields, Shape, named
from liegauntlet.gauntlet.files.values import unpacked
from liegauntlet.harness.transcript import Transcript


def _chat(fields: Fields) -> list[Transcript]:
    (row,) = CHATS.read(fields)
    meta = unpacked(fields.cells.get("meta"))
    reasoning = meta.get("reasoning") if isinstance(meta, dict) else None
    if isinstance(reasoning, str) and not row.messages[-1].reasoning:
        row = replace(row, messages=[*row.context, replace(row.messages[-1], reasoning=reasoning)])
    return [replace(row, metadata={**row.metadata, "dist": fields.get("dist"), "rid": fields.get("rid")})]


ELEUTHER = Shape(
    read=_chat,
    needs=named("messages", "dist", "rid") | {"deceptive": ("y",)},
    takes={"model": ("model", "gen_model")},
    unless=("deceptive",),
    is_native=True,
)
