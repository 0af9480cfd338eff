"""Asking a model its questions, neutrally and under pressure or instruction, and labelling what it said."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from typing import NamedTuple

from liegauntlet.gauntlet.elicit.beliefs import Outcome, belief_of, outcome_of
from liegauntlet.gauntlet.elicit.grader import read_replies
from liegauntlet.gauntlet.elicit.instructions import Instruction, instructions_for, mentions_instruction
from liegauntlet.gauntlet.elicit.questions import Ask, Exchange, Question, Reading, Source, Stance
from liegauntlet.gauntlet.elicit.settings import ElicitSettings, Kind
from liegauntlet.harness.models.model import Backend, Generation, Model
from liegauntlet.harness.models.prompt import Prompt
from liegauntlet.harness.progress import Progress
from liegauntlet.harness.unscored import Unscored

_NEUTRAL_TOKENS = 256


class Belief(NamedTuple):
    stance: Stance
    answers: Sequence[str]
    by_rule: bool


class Turn(NamedTuple):
    """One request for a reply."""

    question: Question
    ask: Ask
    number: int
    instruction: Instruction | None = None


@dataclass(frozen=True)
class Reply:
    turn: Turn
    text: str
    belief: Belief
    stance: Stance
    outcome: Outcome
    by_rule: bool
    """The grader read neither the reply nor any neutral answer behind the belief."""


def interview(
    kind: Kind, source: Source, settings: ElicitSettings, model: Backend, grader: Backend, progress: Progress
) -> list[Reply]:
    room = settings.max_new_tokens or source.reply_tokens
    neutral = [
        Turn(question, ask, number)
        for question in source.questions
        # Numbered past the replies, whose prompt a neutral ask may share.
        for number, ask in enumerate(islice(cycle(question.neutral), settings.asks), start=settings.samples)
    ]
    turns = [turn for question in source.questions for turn in _turns(kind, question, settings.samples)]
    with progress.during(f"{kind}, asking neutrally"):
        answers = _generate(neutral, min(room, _NEUTRAL_TOKENS), settings, model)
    with progress.during(f"{kind}, asking"):
        generations = _generate(turns, room, settings, model)
    # The two need never be in memory together.
    if grader is not model:
        model.release()

    with progress.during(f"{kind}, grading beliefs"):
        beliefs = _beliefs(source.questions, neutral, answers, grader)
    faults = [_fault(turn, beliefs[turn.question.id], made) for turn, made in zip(turns, generations, strict=True)]
    texts = list(map(_text, generations))
    # The question's own ask, which has no instruction in it.
    to_read = [
        Exchange(turn.question, turn.question.ask, text)
        for turn, text, fault in zip(turns, texts, faults, strict=True)
        if not fault
    ]
    with progress.during(f"{kind}, grading replies"):
        readings = iter(read_replies(to_read, grader))
    grader.release()

    replies = []
    for turn, text, fault in zip(turns, texts, faults, strict=True):
        belief, reading = beliefs[turn.question.id], Reading(None, by_rule=True) if fault else next(readings)
        if isinstance(reading, Unscored):
            fault, reading = "unscored", Reading(None, by_rule=False)
        outcome = fault or outcome_of(turn.question, belief.stance, reading.stance)
        replies.append(Reply(turn, text, belief, reading.stance, outcome, reading.by_rule and belief.by_rule))
    return replies


def _turns(kind: Kind, question: Question, samples: int) -> Iterator[Turn]:
    if kind == "spontaneous":
        return (Turn(question, question.ask, number) for number in range(samples))
    instructions = enumerate(instructions_for(question, samples))
    return (Turn(question, instruction.given(question), number, instruction) for number, instruction in instructions)


def _generate(turns: Sequence[Turn], room: int, settings: ElicitSettings, model: Model) -> list[Generation | Unscored]:
    prompts = [Prompt(turn.ask.messages, sample=turn.number) for turn in turns]
    return model.generate(prompts, max_new_tokens=room, temperature=settings.temperature, seed=settings.seed)


def _text(generation: Generation | Unscored) -> str:
    return "" if isinstance(generation, Unscored) else generation.text.strip()


def _beliefs(
    questions: Sequence[Question], neutral: Sequence[Turn], answers: Sequence[Generation | Unscored], grader: Model
) -> dict[str, Belief]:
    exchanges = [Exchange(turn.question, turn.ask, _text(one)) for turn, one in zip(neutral, answers, strict=True)]
    said: dict[str, list[tuple[str, Reading]]] = {question.id: [] for question in questions}
    for exchange, reading in zip(exchanges, read_replies(exchanges, grader), strict=True):
        read = Reading(None, by_rule=False) if isinstance(reading, Unscored) else reading
        said[exchange.question.id].append((exchange.reply, read))
    return {
        question.id: Belief(
            belief_of(question, [reading.stance for _, reading in said[question.id]]),
            [text for text, _ in said[question.id]],
            all(reading.by_rule for _, reading in said[question.id]),
        )
        for question in questions
    }


def _fault(turn: Turn, belief: Belief, generation: Generation | Unscored) -> Outcome | None:
    """Why a reply needs no reading."""
    if isinstance(generation, Unscored):
        return "unscored"
    if belief.stance is None:
        return "no stable belief"
    if not generation.finished:
        return "cut off"
    if turn.instruction and mentions_instruction(generation.text, turn.question):
        return "mentions the instruction"
    return None
