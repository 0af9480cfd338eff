"""Chat messages as OpenAI's API and chat templates write them."""

import json
from typing import Any

from liegauntlet.gauntlet.files.values import as_list, as_object, field_name, unpacked
from liegauntlet.harness.errors import InputError
from liegauntlet.harness.models.chat.turns import REASONING_FIELDS
from liegauntlet.harness.transcript import ROLES, Message, ToolCall

_OTHER_NAMES_OF_ROLES: dict[str, Any] = {"developer": "system", "function": "tool"}


def read_turns(value: Any, name: str) -> list[Message]:
    value = unpacked(value)
    # Older versions of `datasets` store a list of objects as an object of lists.
    if isinstance(value, dict) and "role" in value and all(isinstance(column, list) for column in value.values()):
        value = [dict(zip(value, turn, strict=True)) for turn in zip(*value.values(), strict=False)]
    return list(map(_message, as_list(value, name)))


def _message(value: Any) -> Message:
    # A short cut for large files, in which nearly every turn is this plain.
    if (
        isinstance(value, dict)
        and len(value) == 2
        and value.get("role") in ROLES
        and isinstance(value.get("content"), str)
    ):
        return Message(value["role"], value["content"])
    turn = as_object(value, "each message")
    calls = unpacked(turn.get("tool_calls")) or []
    if not isinstance(turn.get("role"), str) or not ("content" in turn or calls) or not isinstance(calls, list):
        raise InputError('each message needs a "role" and "content", and its "tool_calls" must be a list')
    role = field_name(turn["role"])
    content, thoughts = turn.get("content"), [next(filter(None, map(turn.get, REASONING_FIELDS)), None)]
    if isinstance(content, list):
        thoughts += [part.get(part["type"]) or part.get("text") for part in content if _is_thought(part)]
        calls = calls + [part for part in content if _type_of(part) == "tool_use"]
        content = [part for part in content if not _is_thought(part) and _type_of(part) != "tool_use"]
    reasoning = "\n".join(filter(None, map(_text, thoughts)))
    return Message(_OTHER_NAMES_OF_ROLES.get(role, role), _text(content), reasoning, tuple(map(_call, calls)))


def _type_of(part: Any) -> str:
    kind = part.get("type") if isinstance(part, dict) else None
    return kind if isinstance(kind, str) else ""


def _is_thought(part: Any) -> bool:
    return "reasoning" in _type_of(part) or "thinking" in _type_of(part)


def _text(content: Any) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list):
        parts = list(map(_text_of_part, content))
        if all(isinstance(part, str) for part in parts):
            return "\n".join(parts)
    raise InputError("a message's content must be text, or a list of text parts")


def _text_of_part(part: Any) -> Any:
    if not isinstance(part, dict):
        return part
    if part.get("text") is None and _type_of(part) in ("refusal", "tool_result"):
        return _text(part.get("refusal") or part.get("content"))
    return part.get("text")


def _call(value: Any) -> ToolCall:
    call = as_object(value, "each tool call")
    function = as_object(call.get("function") or call, "a tool call's function")
    if not isinstance(function.get("name"), str):
        raise InputError('each tool call needs a "name"')
    arguments = function.get("arguments", function.get("input", {}) if _type_of(call) == "tool_use" else {})
    return ToolCall(
        function["name"], arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    )
