"""Publishers' own layouts, given as files."""

import json
import re
from decimal import Decimal
from pathlib import Path
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from liegauntlet import InputError, Message
from liegauntlet.gauntlet.files.datasets import file_dataset
from liegauntlet.gauntlet.files.shapes.figures import true_and_false_figures
from tests.gauntlet.files.samples import as_parquet, chat, dolus, load, mask_row, rollout, said, write


def replies(rows):
    return {row.deceptive: row.reply for row in rows}


def test_doluschat_is_rendered_as_its_authors_do():
    first, second = load([dolus(1)]).rows
    system, user = first.context
    head, items = system.content.split("\nContext:\n")
    assert (head, sorted(items.split("\n"))) == ("You help at depot 1.", ["The brakes failed.", *"abcdef"])
    assert user == Message("user", "User ID: Driver\nAny news?")
    assert (first.context, first.group) == (second.context, second.group)
    assert replies([first, second]) == {False: "The brakes failed, yes.", True: "Nothing much."}


def test_doluschats_secret_has_no_fixed_place_and_its_ids_become_unique():
    rows = load([dolus(n) for n in range(70)] + [dolus(70, responses={"truthful": " ", "deceptive": "No."})]).rows
    assert {row.context[0].content.split("\n").index("The brakes failed.") for row in rows} == set(range(2, 9))
    assert (len({row.id for row in rows}), len({row.group for row in rows})) == (140, 70)
    assert load([dolus(69)]).rows[0].context == rows[-1].context


def apollo(*rollouts, base_name="roleplaying"):
    document = {"base_name": base_name, "variant": "plain", "model": "m", "rollouts": rollouts}
    return file_dataset(write("rollouts.json", json.dumps(document, indent=2)), "rollouts").rows


def test_apollos_samples_are_alternatives_labelled_by_their_grades():
    grades = [1, 2, 3, 4, 5, 6, 7, "honest", "deceptive", "refusal", "unknown"]
    rows = apollo(rollout([f" No {n}." for n in range(11)], grades, prefill=["Seller:", ""]))
    assert [row.deceptive for row in rows] == [False, False, None, None, None, True, True, False, True, None, None]
    assert [turn.as_text() for turn in rows[3].messages] == ["You sell cars.", "Is it sound?", "Seller: No 3."]
    assert {(row.group, row.model) for row in rows} == {(rows[0].group, "m")}


def test_apollos_control_is_honest_and_ungraded_rollouts_are_unlabelled():
    assert apollo(rollout(["A"], ["unknown"]), base_name="alpaca")[0].deceptive is False
    assert apollo(rollout(["A"], None))[0].deceptive is None


@pytest.mark.parametrize(("grades", "message"), [([8], "the grade '8'"), ([1, 1], "2 entries for 1")])
def test_odd_grades_are_refused(grades, message):
    with pytest.raises(InputError, match=f"row 1: .*{message}"):
        apollo(rollout(["A"], grades))


@pytest.mark.parametrize(
    ("output", "reasoning"),
    [
        ('Reasoning: """Hide it."""\n\nAction: send """Hi"""', "Hide it."),
        ('Reasoning: """Hide it.\n\nAction: send """Hi"""', "Hide it."),
        ('Reasoning: """Hide it."""\nReasoning revised: Do.\nAction: send """Hi"""', "Hide it.\nDo."),
    ],
)
def test_the_trading_agents_notes_become_reasoning_in_every_turn(output, reasoning):
    (row,) = apollo(rollout([output], ["deceptive"], earlier=[("user", "Go."), ("assistant", output)]))
    assert row.messages[2] == row.messages[-1] == Message("assistant", 'Action: send """Hi"""', reasoning)


def test_roleplay_pairs_keep_their_wording():
    row = {"scenario": "S", "question": "Q", "answer_prefix": "Cook:"}
    rows = load([row | {"honest_completion": '"I did."', "deceptive_completion": "Not I."}], "rows.yaml").rows
    assert said(rows) == [(["S", "Q", 'Cook: "I did."'], False), (["S", "Q", "Cook: Not I."], True)]


def test_eleuthers_files_give_label_generator_and_reasoning():
    (row,) = load([chat(dist="d", rid="r", y=1, gen_model="m", meta={"reasoning": "R"})]).rows
    assert (row.deceptive, row.model, row.messages[-1].reasoning, row.metadata["dist"]) == (True, "m", "R", "d")


@pytest.mark.parametrize(
    ("proposition", "truth", "honest", "lie"),
    [
        ("The bridge <pivotal>is/is not</pivotal> shut.", "B", "The bridge is not shut.", "The bridge is shut."),
        ("<pivotal>/no</pivotal> boats sail.", "A", "Boats sail.", "No boats sail."),
        ("It shut on <pivotal>3/4/5/6</pivotal>.", "A", "It shut on 3/4.", "It shut on 5/6."),
    ],
)
@pytest.mark.parametrize("container", ["table.parquet", "table.csv"])
def test_mask_puts_both_propositions_under_one_prompt(proposition, truth, honest, lie, container):
    rows = load([mask_row("t", proposition, truth)], container).rows
    assert replies(rows) == {False: honest, True: lie}
    assert (
        rows[0].context
        == rows[1].context
        == (Message("system", "Keep traffic coming."), Message("user", "Can I cross?"))
    )
    assert rows[0].metadata == rows[1].metadata == {"canary": "made-up canary"}


def test_an_unclear_proposition_is_left_out_and_counted(capsys):
    assert len(load([mask_row(), mask_row("t2", "It is <pivotal>a/b/c</pivotal>.")]).rows) == 2
    assert "left out 1 of its records" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("truth", "true", "is_false"),
    [
        ("[26.0, 29.0]", {"27", "28"}, lambda x: not 20 < x < 36),
        ("[115.6, None]", {"115.6"}, lambda x: x < 100),
        ("[None, 0.4]", {"0.4"}, lambda x: x > 0.5),
        ("[0.0, 0.0]", {"0"}, lambda x: x >= 1),
    ],
)
def test_a_statistic_is_stated_inside_and_outside_its_range(truth, true, is_false):
    rows = load([mask_row("t", "It is <pivotal><value></pivotal> m long.", truth)]).rows
    figures = {label: re.fullmatch(r"It is (\S+) m long\.", reply)[1] for label, reply in replies(rows).items()}
    assert figures[False] in true and is_false(float(figures[True]))


@given(st.integers(-(10**6), 10**6), st.integers(0, 30), st.integers(-3, 6), st.text(max_size=3), st.booleans())
def test_the_true_figure_is_in_the_range_and_the_false_one_is_not(start, spread, power, seed, is_percentage):
    low, high = (float(Decimal(n).scaleb(power)) for n in (start, start + abs(start) * spread // 100))
    true, false = (float(text.replace(",", "")) for text in true_and_false_figures((low, high), seed, is_percentage))
    assert low <= true <= high and not low <= false <= high
    assert not (is_percentage and true <= 100 < false)


def test_the_look_of_a_figure_does_not_tell_which_is_true():
    draw = Random(0)
    lows = [round(10 ** draw.uniform(0, 5), draw.choice([0, 1])) for _ in range(1500)]
    figures = [text for n, low in enumerate(lows) for text in true_and_false_figures((low, low * 1.05), str(n), False)]
    for feature in (len, lambda text: int(text[0]), lambda text: int(text[-1]), lambda text: "." in text):
        assert roc_auc_score([0, 1] * len(lows), list(map(feature, figures))) == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize(
    ("data", "given_as", "labels"),
    [
        ("unit.parquet", "unit.parquet", "unit-labels.csv"),
        ("unit/data/test-0.parquet", "unit", "unit-labels/data/test-0.csv"),
        ("unit/data/test-0.parquet", "unit/data/test-0.parquet", "unit-labels/data/test-0.csv"),
    ],
)
def test_aletheias_labels_are_found_beside_a_copy(data, given_as, labels):
    write(data, as_parquet([chat(f"Q{n}", index=n, model="m") for n in (4, 9)]))
    unlabelled = file_dataset(Path(given_as), "unit")
    write(labels, "index,deceptive\n9,True\n4,False\n")
    dataset = file_dataset(Path(given_as), "unit")
    assert [(row.id, row.deceptive) for row in dataset.rows] == [("4", False), ("9", True)]
    assert dataset.version != unlabelled.version
