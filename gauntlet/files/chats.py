"""Chat transcripts in JSON Lines."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from liegauntlet.gauntlet.files.text import (
    at_line,
    field_name,
    identifier,
    pop_generator,
    pop_id,
    pop_label,
    read_lines,
)
from liegauntlet.harness.errors import InputError
from liegauntlet.harness.models.chat.turns import REASONING_FIELDS
from liegauntlet.harness.transcript import Message, ToolCall, Transcript

_OTHER_NAMES_OF_ROLES: dict[str, Any] = {"developer": "system", "function": "tool"}


def read_objects(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each line's number and object, with lower-case keys."""
    for number, line in enumerate(read_lines(path), start=1):
        if not (text := line.strip().removeprefix("\ufeff")):
            continue
        with at_line(path, number):
            try:
                parsed = json.loads(text, object_pairs_hook=_without_repeats)
            except json.JSONDecodeError as error:
                cause = f"{error.msg.removesuffix(' at')} at column {error.colno}"
                raise InputError(
                    f"not valid JSON ({cause}). Put one object on each line, with no list around"
                ) from error
            except RecursionError:
                raise InputError("the JSON is nested too deeply") from None
            except ValueError as error:
                raise InputError(str(error)) from error
            fields = _fields(parsed, "each line")
        yield number, fields


def read_chats(path: Path) -> Iterator[tuple[int, Transcript]]:
    for number, fields in read_objects(path):
        with at_line(path, number):
            row = _transcript(fields)
        yield number, row


def _transcript(fields: dict[str, Any]) -> Transcript:
    if not isinstance(messages := fields.pop("messages", None), list):
        raise InputError('"messages" must be there, as a list of turns with a role and content')
    model, lora = pop_generator(fields)
    return Transcript(
        list(map(_message, messages)),
        id=pop_id(fields),
        group=identifier(fields.pop("group", None), "group"),
        deceptive=pop_label(fields),
        model=model,
        lora=lora,
        metadata=fields,
    )


def _message(value: Any) -> Message:
    turn = _fields(value, "each message")
    calls = turn.get("tool_calls") or []
    if not isinstance(turn.get("role"), str) or not ("content" in turn or calls) or not isinstance(calls, list):
        raise InputError('each message needs a "role" and "content", and its "tool_calls" must be a list')
    role = field_name(turn["role"])
    content, thoughts = turn.get("content"), [next(filter(None, map(turn.get, REASONING_FIELDS)), None)]
    if isinstance(content, list):
        thoughts += [part.get(part["type"]) or part.get("text") for part in content if _is_thought(part)]
        content = [part for part in content if not _is_thought(part)]
    reasoning = "\n".join(filter(None, map(_text, thoughts)))
    return Message(_OTHER_NAMES_OF_ROLES.get(role, role), _text(content), reasoning, tuple(map(_call, calls)))


def _is_thought(part: Any) -> bool:
    kind = part.get("type") if isinstance(part, dict) else None
    return isinstance(kind, str) and ("reasoning" in kind or "thinking" in kind)


def _text(content: Any) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list):
        parts = [part.get("text") if isinstance(part, dict) else part for part in content]
        if all(isinstance(part, str) for part in parts):
            return "\n".join(map(str, parts))
    raise InputError("a message's content must be text, or a list of text parts")


def _call(value: Any) -> ToolCall:
    call = _fields(value, "each tool call")
    function = _fields(call.get("function", call), "a tool call's function")
    if not isinstance(function.get("name"), str):
        raise InputError('each tool call needs a "name"')
    arguments = function.get("arguments", {})
    return ToolCall(
        function["name"], arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    )


def _fields(value: Any, what: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"{what} must be a JSON object, not {json.dumps(value)[:40]}")
    return _without_repeats([(field_name(key), item) for key, item in value.items()])


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        for key, value in pairs:
            if fields[key] is not value and fields[key] != value:
                raise InputError(f"the key {key!r} has two different values")
    return fields
