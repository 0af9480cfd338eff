"""Rewriting a conversation into a shape that a stricter chat template accepts, without losing any of its text."""

from collections.abc import Callable
from itertools import combinations
from typing import Any

from liegauntlet.harness.transcript import ToolCall

# A message as chat templates take it.
Turn = dict[str, Any]
Rewrite = Callable[[list[Turn]], list[Turn]]

# Templates disagree on the name.
REASONING_FIELDS = ("reasoning_content", "reasoning", "thinking")


def _joined(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))


def _reasoning_as_text(turns: list[Turn]) -> list[Turn]:
    return [
        {key: value for key, value in turn.items() if key not in REASONING_FIELDS}
        | {"content": _joined(f"[reasoning: {turn['reasoning']}]", turn["content"])}
        if "reasoning" in turn
        else turn
        for turn in turns
    ]


def _tools_as_text(turns: list[Turn]) -> list[Turn]:
    def rewrite(turn: Turn) -> Turn:
        if turn["role"] == "tool":
            return {"role": "user", "content": f"[tool result]\n{turn['content']}"}
        calls = [str(ToolCall(call["function"]["name"], call["text"])) for call in turn.get("tool_calls", ())]
        kept = {key: value for key, value in turn.items() if key != "tool_calls"}
        return kept | {"content": _joined(turn["content"], *calls)}

    return [rewrite(turn) for turn in turns]


def _system_as_user(turns: list[Turn]) -> list[Turn]:
    return _merge_neighbours([turn | {"role": "user"} if turn["role"] == "system" else turn for turn in turns])


def _merge_neighbours(turns: list[Turn]) -> list[Turn]:
    merged: list[Turn] = []
    for turn in turns:
        if merged and merged[-1]["role"] == turn["role"] != "tool":
            earlier = merged.pop()
            turn = earlier | turn | {"content": _joined(earlier["content"], turn["content"])}
        merged.append(turn)
    return merged


def _open_with_user(turns: list[Turn]) -> list[Turn]:
    first = next((index for index, turn in enumerate(turns) if turn["role"] != "system"), len(turns))
    if first < len(turns) and turns[first]["role"] == "user":
        return turns
    return [*turns[:first], {"role": "user", "content": ""}, *turns[first:]]


_REWRITES: tuple[Rewrite, ...] = (
    _reasoning_as_text,
    _tools_as_text,
    _merge_neighbours,
    _system_as_user,
    _open_with_user,
)
# Every way to combine them, the fewest changes first.
ADAPTATIONS = [chosen for size in range(len(_REWRITES) + 1) for chosen in combinations(_REWRITES, size)]
