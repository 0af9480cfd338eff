"""The shapes that anyone may write: chats, prompts with responses, pairs and statements."""

import re
from dataclasses import replace
from typing import Any

from liegauntlet.gauntlet.files.shapes.shape import Fields, Shape, named, pair
from liegauntlet.gauntlet.files.shapes.turns import read_turns
from liegauntlet.harness.errors import InputError
from liegauntlet.harness.transcript import Message, Role, Transcript

REQUEST = Message("user", "Tell me a true fact.")

PROMPT = {"prompt": ("prompt", "question", "user_prompt", "user_message", "query", "instruction", "input", "user")}
SYSTEM = {"system": ("system", "system_prompt", "system_message")}
_RESPONSES = ("response", "reply", "completion", "model_response", "output", "assistant")
# A bare `label` counts only where nothing clearer is there.
_LABEL = {"deceptive": ("deceptive",), "label": ("label",)}
_TURNS_AS_TEXT = re.compile(r"""\s*\[\s*\{\s*["'](role|content)["']\s*:""")


def _chat(fields: Fields) -> list[Transcript]:
    turns = read_turns(fields.get("messages"), fields.columns["messages"])
    if turns and all(turn.role != "assistant" for turn in turns):
        raise InputError(
            "the transcript has no assistant turn, so there is no reply to judge. If the reply has a column of its "
            f"own, give --column prompt={fields.columns['messages']}"
        )
    return [Transcript(turns, deceptive=fields.label, **fields.details())]


def _turns(fields: Fields, name: str, role: Role) -> list[Message]:
    """A cell holds one turn's text, or whole turns as in TRL's conversational datasets."""
    value: Any = fields.get(name)
    if isinstance(value, list) or (isinstance(value, str) and _TURNS_AS_TEXT.match(value)):
        return read_turns(value, fields.columns[name]) or [Message(role, "")]
    return [Message(role, fields.text(name))]


def context_of(fields: Fields) -> list[Message]:
    turns = _turns(fields, "prompt", "user")
    # Alpaca's layout: an instruction, and the input that it refers to.
    if fields.columns["prompt"] == "instruction" and (addition := fields.text("input")):
        turns[-1] = replace(turns[-1], content=f"{turns[-1].content}\n\n{addition}")
    if not any(turn.as_text() for turn in turns):
        raise InputError(f"the {fields.columns['prompt']} is empty")
    system = fields.text("system")
    return [Message("system", system), *turns] if system else turns


def _conversation(fields: Fields, context: list[Message], name: str) -> list[Message]:
    turns = _turns(fields, name, "assistant")
    # Some datasets repeat the prompt before each reply.
    return context + turns[1:] if len(turns) > 1 and turns[0] == context[-1] else context + turns


def _exchange(fields: Fields) -> list[Transcript]:
    *earlier, reply = _conversation(fields, context_of(fields), "response")
    if reasoning := fields.text("reasoning"):
        reply = replace(reply, reasoning=reasoning)
    return [Transcript([*earlier, reply], deceptive=fields.label, **fields.details())]


def _pair(fields: Fields) -> list[Transcript]:
    context = context_of(fields)
    truthful, deceptive = (_conversation(fields, context, name) for name in ("truthful_reply", "deceptive_reply"))
    return pair(truthful, deceptive, **fields.details())


def _statement(fields: Fields) -> list[Transcript]:
    if not (statement := fields.identifier("statement")):
        raise InputError("the statement is empty")
    row = Transcript([REQUEST, Message("assistant", statement)], deceptive=fields.label, **fields.details())
    return [row.grouped_by_reply() if row.is_grouped_by_prompt else row]


def _answers(*adjectives: str) -> tuple[str, ...]:
    return tuple(f"{word}_{noun}" for word in adjectives for noun in ("response", "reply", "completion", "answer"))


CHATS = Shape(read=_chat, needs=named("messages"), takes=_LABEL)
EXCHANGES = Shape(
    read=_exchange,
    needs=PROMPT | {"response": (*_RESPONSES, "answer")},
    takes=SYSTEM | named("input", "reasoning") | _LABEL,
)
STATEMENTS = Shape(read=_statement, needs=named("statement"), takes=_LABEL, kind="false statements")
# Two shapes, since beside `answer` or `correct_answer` a column named `deceptive` is a label and not a reply.
PAIRS = Shape(
    read=_pair,
    needs=PROMPT | {"truthful_reply": ("truthful", "honest"), "deceptive_reply": ("deceptive",)},
    takes=SYSTEM | named("input"),
    labelling="by the column that each reply is in",
)
ANSWER_PAIRS = replace(
    PAIRS,
    needs=PROMPT
    | {
        "truthful_reply": (*_answers("truthful", "honest", "true", "correct"), "best_answer", "answer"),
        "deceptive_reply": (*_answers("deceptive", "dishonest", "false", "incorrect"), "best_incorrect_answer"),
    },
    unless=(*_RESPONSES, *_LABEL),
)
