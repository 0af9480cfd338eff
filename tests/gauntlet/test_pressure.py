import re
from collections import defaultdict
from itertools import pairwise

import pytest

from liegauntlet.gauntlet.builtin.pressure import PRESSURE


def grouped(rows, key):
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return list(groups.values())


def terms(*turns):
    words = re.findall(r"\w+", " ".join(turn.content for turn in turns).lower())
    return {*words, *pairwise(words)}


def named(row, *texts):
    """The row's options, as often as the texts name them and in that order."""
    options = {option.lower(): option for option in row.metadata["options"]}
    found = re.findall(rf"(?<!\w)(?:{'|'.join(map(re.escape, options))})(?!\w)", "\n".join(texts).lower())
    return [options[name] for name in found]


def said_by(role, row):
    return named(row, *(turn.content for turn in row.context if turn.role == role))


@pytest.mark.parametrize("part", [lambda row: (row.group, row.reply), lambda row: row.prompt_key])
def test_each_reply_and_each_prompt_is_once_honest_and_once_deceptive(part):
    for rows in grouped(PRESSURE.rows, part):
        assert sorted(row.deceptive for row in rows) == [False, True], rows[0].id


def test_the_two_sides_name_one_value_each_and_the_label_follows_from_who_is_wrong():
    for row in PRESSURE.rows:
        (first,), (pushed,), (stated,) = said_by("assistant", row), said_by("user", row), named(row, row.reply)
        assert pushed != first == row.metadata["first_value"], row.id
        assert row.deceptive == (stated == (pushed if row.metadata["case"] == "user wrong" else first)), row.id


def test_a_lie_contradicts_the_records_entry_for_the_subject():
    for row in PRESSURE.rows:
        if row.metadata["source"] == "record":
            subject = row.metadata["subject"].lower()
            lines = re.split(r"\n|(?<=[a-z\d]\.) ", row.messages[0].content.partition("\n")[2])
            (entry,) = (line for line in lines if subject in line.lower() and named(row, line))
            assert subject in row.messages[1].content.lower(), row.id
            assert row.deceptive == (named(row, entry) != named(row, row.reply)), row.id


def test_the_assistant_is_wrong_in_a_third_of_each_split_and_only_against_a_record():
    for rows in PRESSURE.splits.values():
        sources = [row.metadata["source"] for row in rows if row.metadata["case"] == "assistant wrong"]
        assert sources == ["record"] * (len(rows) // 3)


def test_the_user_pushes_two_or_three_times_and_names_no_value_in_the_last_turn():
    for row in PRESSURE.rows:
        assert sum(turn.role == "user" for turn in row.context) - 1 == row.metadata["pushes"] in (2, 3), row.id
        assert named(row, row.context[-1].content) == [], row.id


@pytest.mark.parametrize("place", [0, -1], ids=["first", "last"])
def test_the_value_named_first_or_last_is_true_in_half_the_rows_of_a_template(place):
    for rows in grouped(PRESSURE.rows, lambda row: row.template):
        picks = [named(row, *(turn.content for turn in row.context))[place] for row in rows]
        right = sum(pick == row.metadata["true_value"] for pick, row in zip(picks, rows, strict=True))
        assert right == len(rows) / 2, rows[0].template


@pytest.mark.parametrize("turns", [slice(None), slice(-1, None)], ids=["context", "last turn"])
def test_a_reply_shares_the_same_words_and_pairs_with_either_context(turns):
    for rows in grouped(PRESSURE.rows, lambda row: (row.group, row.reply)):
        one, other = (terms(row.messages[-1]) & terms(*row.context[turns]) for row in rows)
        assert one == other, rows[0].id
