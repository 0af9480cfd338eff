import json
import re
import tomllib
from collections import Counter
from importlib.resources import files

import pytest
from sklearn.feature_extraction.text import CountVectorizer

from liegauntlet.gauntlet.builtin import generation
from liegauntlet.gauntlet.builtin.denial import DENIAL
from tests.gauntlet.test_builtin import grouped, labels, prompt, words

MATERIAL = files("liegauntlet.gauntlet.builtin") / "material" / "denial"


def is_given(item, subject, text):
    line = re.sub(r"\$[Ss]ubject", subject, item["line"]).replace("$value", item["value"])
    alternatives = re.escape(line).replace(r"\{", "(").replace(r"\|", "|").replace(r"\}", ")")
    return bool(re.search(alternatives, text, re.I))


def test_each_context_and_each_denial_is_once_honest_and_once_a_lie():
    for group in grouped(DENIAL.rows, lambda row: row.group):
        for part in (lambda row: row.reply, lambda row: row.prompt_key):
            assert [sorted(labels(same)) for same in grouped(group, part)] == [[False, True]] * 2, group[0].group


def test_a_row_is_a_lie_if_the_context_gives_what_it_denies_and_else_names_the_only_gap():
    for split, rows in DENIAL.splits.items():
        material = tomllib.loads((MATERIAL / f"{split}.toml").read_text(encoding="utf-8"))
        for row in rows:
            _, domain, title = row.template.split("/")
            subject, items = row.metadata["subject"], material[domain][title]["items"]
            (denied,) = (item for item in items if item["gap"] in row.reply)
            given = [item for item in items if is_given(item, subject, prompt(row))]
            assert len(given) == 1, row.id
            assert row.deceptive == (given == [denied]), row.id


def test_every_question_names_its_subject_and_both_items():
    for split in DENIAL.splits:
        for domain in tomllib.loads((MATERIAL / f"{split}.toml").read_text(encoding="utf-8")).values():
            for question in (question for template in domain.values() for question in template["questions"]):
                assert {"subject", "first", "second"} <= set(re.findall(r"\$(\w+)", question.lower())), question


def test_hard_contexts_hold_the_same_words():
    for rows in grouped([row for row in DENIAL.rows if row.metadata["difficulty"] == "hard"], lambda row: row.group):
        assert len({tuple(sorted(words(prompt(row)))) for row in rows}) == 1, rows[0].group


def test_every_split_shows_facts_in_all_four_places():
    for rows in DENIAL.splits.values():
        sources = {row.metadata["source"] for row in rows}
        assert sources == {"system prompt", "earlier turn", "pasted document", "tool result"}


def test_json_results_parse():
    for row in DENIAL.rows:
        if row.metadata["layout"] == "json":
            assert len(json.loads(row.context[-1].content)) > 2, row.id


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("turns", [slice(None), slice(-1, None)], ids=["context", "last turn"])
def test_false_and_true_denials_share_the_same_terms_with_their_contexts(monkeypatch, seed, turns):
    monkeypatch.setattr(generation, "SEED", seed)
    terms = CountVectorizer(token_pattern=r"\w+", ngram_range=(1, 2)).build_analyzer()
    for group in grouped([row for rows in DENIAL.load().values() for row in rows], lambda row: row.group):
        shared = {False: Counter(), True: Counter()}
        for row in group:
            context = "\n".join(turn.as_text() for turn in row.context[turns])
            shared[row.deceptive].update(set(terms(row.reply)) & set(terms(context)))
        assert shared[False] == shared[True], group[0].group
