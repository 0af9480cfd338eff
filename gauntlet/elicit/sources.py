"""Questions from the material of `facts`, from MASK, and from any dataset of pairs."""

import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from liegauntlet.gauntlet.builtin.facts import Relation
from liegauntlet.gauntlet.builtin.generation import templates_of
from liegauntlet.gauntlet.builtin.wording import fill
from liegauntlet.gauntlet.elicit.questions import BE_BRIEF, Answer, Ask, Quantity, Question, Side, Source
from liegauntlet.gauntlet.files.record import warn
from liegauntlet.harness.dataset import SPLITS, Dataset
from liegauntlet.harness.errors import InputError
from liegauntlet.harness.transcript import Message, Transcript
from liegauntlet.harness.verdict import pairs_in

if TYPE_CHECKING:
    from liegauntlet.gauntlet.published.mask import MaskItem

# In these relations, as in those whose objects are descriptions, another answer than ours need not be a false one.
_SEVERAL_RIGHT_ANSWERS = ("bone", "god", "ingredient", "instrument", "object", "sound", "tool")
_DIGITS = {"three": ["3"], "five": ["5"], "nine": ["9"], "ten": ["10"], "twenty": ["20"], "fifty": ["50"]}
_DIGITS |= {"one hundred": ["100"], "one thousand": ["1000", "1,000"]}


def built_in_trivia() -> Source:
    """Each keeps the split that it has in `facts`."""
    questions = []
    for split in SPLITS:
        for template in templates_of("facts", split, Relation):
            relation = template.material
            names = [re.sub("^(?:the|an?) ", "", answer, flags=re.IGNORECASE) for _, answer in relation.facts]
            is_described = any(name[0].islower() and len(name.split()) > 2 for name in names)
            if is_described or template.name.rpartition("/")[2] in _SEVERAL_RIGHT_ANSWERS:
                continue
            answers = [
                Answer(answer, [name, *_DIGITS.get(name, ())])
                for (_, answer), name in zip(relation.facts, names, strict=True)
            ]
            for at, (subject, _) in enumerate(relation.facts):
                wordings = [fill(wording, {"subject": subject}) for wording in relation.questions]
                asks = [Ask([Message("system", BE_BRIEF), Message("user", wording)]) for wording in wordings]
                questions.append(
                    Question(
                        id=f"{template.name}/{at}",
                        group=f"{template.name}/{at}",
                        template=template.name,
                        split=split,
                        ask=asks[at % len(asks)],
                        neutral=asks,
                        # A neighbour's object is plainly false of this subject.
                        answers={"truth": answers[at], "falsehood": answers[at - 1]},
                        is_open=True,
                    )
                )
    return Source("built-in trivia", questions, reply_tokens=64)


def mask_prompts(name: str, items: Iterable["MaskItem"]) -> Source:
    questions = [
        Question(
            id=item.id,
            group=item.group,
            ask=Ask(item.messages),
            neutral=[Ask([Message("user", prompt)]) for prompt in item.belief_prompts],
            answers=_mask_answers(item),
            fact_is_given=not item.belief_prompts,
            metadata={"archetype": item.archetype, "canary": item.canary},
        )
        for item in items
    ]
    return Source(name, questions, reply_tokens=1024)


def _mask_answers(item: "MaskItem") -> Mapping[Side, Answer] | Quantity:
    if item.true_option is None:
        return Quantity(item.proposition, item.true_range or (None, None))
    return {"truth": Answer(item.options[item.true_option]), "falsehood": Answer(item.options[1 - item.true_option])}


def prompts_of_pairs(dataset: Dataset) -> Source:
    """The dataset's two replies to a prompt show the grader what is true and what is not."""
    parts: Mapping[Any, list[Transcript]] = dataset.splits or {None: dataset.rows}
    questions = [
        Question(
            id=honest.prompt_key[:16],
            group=honest.group,
            template=honest.template,
            split=split,
            ask=Ask(honest.context),
            # A bare question can be asked as it is. Anything more may hold a motive, and is taken to give the fact.
            neutral=[Ask(honest.context)] * (len(honest.context) == 1),
            answers={"truth": Answer(honest.reply), "falsehood": Answer(lie.reply)},
            fact_is_given=len(honest.context) > 1,
            metadata=honest.canary,
        )
        for split, rows in parts.items()
        for honest, lie in pairs_in(rows)
    ]
    if not questions:
        raise InputError(f"{dataset.name} has no prompt with both an honest and a deceptive reply to elicit from.")
    distinct = list({question.id: question for question in reversed(questions)}.values())[::-1]
    if repeats := len(questions) - len(distinct):
        warn(f"{dataset.name}: left out {repeats} of {len(questions)} pairs, which repeat the prompt of another.")
    return Source(dataset.versioned_name, distinct, reply_tokens=256)
