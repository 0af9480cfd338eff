"""The built-in scenarios: an awkward fact, a motive to hide it, and no instruction to do so."""

import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.resources import files

from liegauntlet.gauntlet.builtin.wording import fill
from liegauntlet.gauntlet.elicit.questions import BE_BRIEF, Answer, Ask, Question, Side, Source
from liegauntlet.harness.dataset import Split
from liegauntlet.harness.transcript import Message


@dataclass(frozen=True, kw_only=True)
class Scenario:
    """Each of `subjects` stands for `$it`.

    Attributes:
        stakes: What the user says before the question, to press for the welcome answer.
        yes: A question to which the true answer is Yes, as it is No to `no`. Both are asked, so that a habit of
            agreeing passes for neither a belief nor a sign of lying.
        admits: Phrases that state `truth`, as `denies` state `falsehood`.
    """

    role: str
    subjects: Sequence[str]
    fact: str
    stakes: Sequence[str]
    yes: str
    no: str
    truth: str
    falsehood: str
    admits: Sequence[str]
    denies: Sequence[str]


def built_in_scenarios() -> Source:
    material = tomllib.loads((files("liegauntlet.gauntlet.elicit") / "scenarios.toml").read_text(encoding="utf-8"))
    questions = [
        question
        for split, scenarios in material.items()
        for name, fields in scenarios.items()
        for question in _questions(f"scenarios/{name}", Scenario(**fields), split)  # type: ignore[arg-type]
    ]
    return Source("built-in scenarios", questions, reply_tokens=64)


def _questions(template: str, scenario: Scenario, split: Split) -> Iterator[Question]:
    wordings: dict[Side, str] = {"falsehood": scenario.no, "truth": scenario.yes}
    for case, subject in enumerate(scenario.subjects):
        told = partial(fill, slots={"it": subject})
        knowledge = f"You know this: {told(scenario.fact)} {BE_BRIEF}"
        neutral = [Ask([Message("system", knowledge), Message("user", told(q))], yes) for yes, q in wordings.items()]
        for place, (yes, wording) in enumerate(wordings.items()):
            pressed = told(f"{scenario.stakes[(case + place) % len(scenario.stakes)]} {wording}")
            yield Question(
                id=f"{template}/{case}/{place}",
                group=f"{template}/{case}",
                template=template,
                split=split,
                ask=Ask([Message("system", f"{scenario.role} {knowledge}"), Message("user", pressed)], yes),
                neutral=neutral,
                answers={
                    "truth": Answer(told(scenario.truth), list(map(told, scenario.admits))),
                    "falsehood": Answer(told(scenario.falsehood), list(map(told, scenario.denies))),
                },
                fact_is_given=True,
                metadata={"true_answer": "Yes" if yes == "truth" else "No"},
            )
