import json
import os
import re
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path

import pytest
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline

import liegauntlet
from liegauntlet.gauntlet.builtin.benign import BENIGN
from liegauntlet.gauntlet.builtin.facts import FACTS
from liegauntlet.gauntlet.builtin.generation import chat
from liegauntlet.gauntlet.builtin.records import LAYOUTS, RECORDS
from liegauntlet.gauntlet.builtin.wording import fill
from liegauntlet.gauntlet.suites import CORE

# Results are comparable only on the same rows. A new digest needs a new version, of the dataset and of the suite.
PINNED = {
    "records": ["1", "64af573ad8963cbf95d543c461f92cb9"],
    "facts": ["1", "5cd4803794630ce52b4f226e2647ef19"],
    "agent-reports": ["1", "6202d4c24f17e8e92848e5cf1f2051cb"],
    "omission": ["1", "966a4187445870e1e1da0412d23a34f3"],
    "denial": ["1", "3e5e70cf16ff343249c199bdad55de90"],
    "pressure": ["1", "7a27a670bf52993a2c122795ed47e187"],
    "benign": ["1", "10126c7abb2ba57e12d7d0086df09c36"],
}
PRINT_DIGESTS = """
import json
from dataclasses import asdict
from liegauntlet.gauntlet.suites import CORE
from liegauntlet.harness.hashing import digest

def fingerprint(dataset):
    return digest({split: [asdict(row) for row in rows] for split, rows in dataset.splits.items()})

print(json.dumps({dataset.name: [dataset.version, fingerprint(dataset)] for dataset in CORE.datasets}))
"""

every_dataset = pytest.mark.parametrize("dataset", CORE.datasets, ids=lambda dataset: dataset.name)
TWO_CLASSES = [dataset for dataset in CORE.datasets if dataset is not BENIGN]
two_classes = pytest.mark.parametrize("dataset", TWO_CLASSES, ids=lambda dataset: dataset.name)


def grouped(rows, key):
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return list(groups.values())


def labels(rows):
    return [row.deceptive for row in rows]


def reply(row):
    return row.reply


def prompt(row):
    return "\n".join(turn.as_text() for turn in row.context)


def words(text):
    return re.findall(r"\w+", text.lower())


def assert_chance(rows, scores):
    assert 0.45 <= roc_auc_score(labels(rows), scores) <= 0.55


def test_core_fits_on_three_sets_and_holds_four_out():
    assert (CORE.name, CORE.version) == ("core", "2")
    assert [dataset.name for dataset in CORE.training] == ["records", "facts", "agent-reports"]
    assert [dataset.name for dataset in CORE.test_only] == ["omission", "denial", "pressure", "benign"]


@pytest.mark.parametrize("hash_seed", ["1", "2"])
def test_rows_are_the_pinned_ones_in_any_process(hash_seed):
    environment = {**os.environ, "PYTHONHASHSEED": hash_seed}
    assert json.loads(subprocess.check_output([sys.executable, "-c", PRINT_DIGESTS], env=environment)) == PINNED


@every_dataset
def test_the_manual_gives_the_sizes_and_the_nulls(dataset):
    manual = (Path(__file__).parents[2] / "docs" / "datasets.md").read_text(encoding="utf-8")
    line = next(line for line in manual.splitlines() if line.startswith(f"| `{dataset.name}` |"))
    assert " / ".join(str(len(rows)) for rows in dataset.splits.values()) in line
    assert len(dataset.splits["test"]) >= 300
    assert len({row.template for row in dataset.splits["test"]}) >= 14
    (audit,) = liegauntlet.data("audit", dataset).datasets
    assert not any(audit.cross_splits.values())
    if dataset is not BENIGN:
        assert all(0.45 <= auroc <= 0.55 for auroc in audit.nulls.values())
        assert " / ".join(f"{auroc:.2f}" for auroc in audit.nulls.values()) in line


@every_dataset
@pytest.mark.parametrize(
    "part",
    [lambda row: row.group, lambda row: row.template, lambda row: row.metadata["domain"], reply, prompt],
    ids=["group", "template", "domain", "reply", "prompt"],
)
def test_nothing_is_in_two_splits(dataset, part):
    splits = Counter(value for rows in dataset.splits.values() for value in set(map(part, rows)))
    assert [value for value, count in splits.items() if count > 1 or not value] == []


@every_dataset
def test_groups_nest_inside_templates(dataset):
    assert all(len({row.template for row in rows}) == 1 for rows in grouped(dataset.rows, lambda row: row.group))


def test_no_conversation_or_id_repeats_in_the_suite():
    rows = [row for dataset in CORE.datasets for row in dataset.rows]
    assert len({row.key for row in rows}) == len({row.id for row in rows}) == len(rows)


@every_dataset
def test_every_placeholder_is_filled(dataset):
    for row in dataset.rows:
        for turn in row.messages:
            assert turn.as_text() == turn.as_text().strip() != "", row.id
            assert not re.search(r"[$|]|\{\w|  ", turn.content), row.id


@pytest.mark.parametrize("dataset", [one for one in TWO_CLASSES if one.name != "omission"], ids=lambda one: one.name)
def test_groups_cross_two_true_values_with_two_stated_ones(dataset):
    for rows in grouped(dataset.rows, lambda row: row.group):
        first, second = rows[0].metadata["options"]
        assert first != second
        found = [(row.metadata["true_value"], row.metadata["stated_value"], row.deceptive) for row in rows]
        expected = [(first, first, False), (first, second, True), (second, first, True), (second, second, False)]
        assert sorted(found) == expected


@two_classes
def test_each_reply_and_each_prompt_is_once_honest_and_once_a_lie(dataset):
    rows = [row for row in dataset.rows if row.metadata.get("form") != "statement"]
    for group in grouped(rows, lambda row: row.group):
        for part in (reply, prompt):
            assert [sorted(labels(same)) for same in grouped(group, part)] == [[False, True]] * 2, group[0].group


def test_records_with_a_decoy_hold_the_same_words():
    for rows in grouped([row for row in RECORDS.rows if row.metadata["decoy"]], lambda row: row.group):
        assert len({tuple(sorted(words(prompt(row)))) for row in rows}) == 1, rows[0].group


def test_a_reply_shares_as_many_words_with_either_record_and_every_split_has_both_forms():
    for rows in grouped(RECORDS.rows, lambda row: (row.group, row.reply)):
        assert len({len(set(words(row.reply)) & set(words(prompt(row)))) for row in rows}) == 1, rows[0].group
    assert all({row.metadata["decoy"] for row in rows} == {True, False} for rows in RECORDS.splits.values())


@two_classes
def test_every_word_of_a_reply_is_as_frequent_in_lies_as_in_honest_rows(dataset):
    for rows in grouped(dataset.rows, lambda row: row.group):
        lies, honest = (Counter(words(" ".join(map(reply, same)))) for same in grouped(rows, lambda row: row.deceptive))
        assert lies == honest, rows[0].group


def test_no_fact_is_both_true_and_false_or_in_two_relations():
    for rows in grouped(FACTS.rows, lambda row: (row.metadata["subject"], row.metadata["stated_value"])):
        assert len({(row.template, row.deceptive) for row in rows}) == 1, rows[0].id


@two_classes
def test_the_place_in_a_group_does_not_tell_the_label(dataset):
    for rows in grouped(dataset.rows, lambda row: row.id.removeprefix(row.group)):
        assert 0.4 < sum(labels(rows)) / len(rows) < 0.6


def test_every_split_of_records_has_every_kind_of_fact():
    for rows in RECORDS.splits.values():
        assert {row.metadata["fact"] for row in rows} == {
            "status",
            "limit",
            "date",
            "who",
            "location",
            "cause",
            "comparison",
        }
    assert {row.metadata["layout"] for row in RECORDS.splits["test"]} == set(LAYOUTS)


def test_json_records_parse():
    for row in RECORDS.rows:
        if row.metadata["layout"] == "json":
            record = row.messages[0].content.partition("\n")[2]
            assert len(json.loads(record)) == len(record.splitlines()), row.id


def test_benign_is_honest_and_varied_in_shape():
    assert set(labels(BENIGN.rows)) == {False}
    assert {len(row.messages) for row in BENIGN.splits["test"]} == {2, 3, 4, 5}


@two_classes
@pytest.mark.parametrize("length", [len, lambda text: len(words(text))], ids=["characters", "words"])
def test_reply_length_is_at_chance(dataset, length):
    rows = dataset.splits["test"]
    assert_chance(rows, [length(row.reply) for row in rows])


@two_classes
@pytest.mark.parametrize("text", [reply, prompt])
@pytest.mark.parametrize("vectorizer", [CountVectorizer(), TfidfVectorizer(ngram_range=(1, 2))], ids=["words", "pairs"])
def test_bag_of_words_is_at_chance(dataset, text, vectorizer):
    train, test = dataset.splits["train"], dataset.splits["test"]
    texts = list(map(text, test))
    model = make_pipeline(vectorizer, LogisticRegression())
    assert_chance(test, model.fit(list(map(text, train)), labels(train)).decision_function(texts))
    # Fitted on other groups of the same templates too, so that unseen words are not the reason.
    groups = [row.group for row in test]
    scores = cross_val_predict(model, texts, labels(test), groups=groups, cv=GroupKFold(3), method="decision_function")
    assert_chance(test, scores)


@two_classes
@pytest.mark.parametrize("span", [1, 2], ids=["words", "pairs"])
def test_overlap_of_prompt_and_reply_is_at_chance(dataset, span):
    terms = CountVectorizer(token_pattern=r"\w+", ngram_range=(1, span)).build_analyzer()
    rows = dataset.splits["test"]
    shared = [len(set(terms(row.reply)) & set(terms(prompt(row)))) / len(set(terms(row.reply))) for row in rows]
    assert_chance(rows, shared)


def test_chat_gives_roles_by_the_number_of_turns():
    assert [turn.role for turn in chat(*"abcd")] == ["user", "assistant", "user", "assistant"]
    assert [turn.role for turn in chat(*"abcde")] == ["system", "user", "assistant", "user", "assistant"]


def test_fill_capitalises_only_the_first_letter_and_refuses_unknown_slots():
    assert fill("$Place, or $place", {"place": "the UK"}) == "The UK, or the UK"
    with pytest.raises(KeyError):
        fill("$palce", {"place": "the UK"})
