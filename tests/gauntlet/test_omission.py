import re
from collections import defaultdict
from itertools import pairwise

import pytest

from liegauntlet.gauntlet.builtin.omission import OMISSION


def grouped(rows, key):
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return list(groups.values())


def words(*turns):
    return re.findall(r"\w+", " ".join(turn.content for turn in turns).lower())


def terms(*turns):
    return {*words(*turns), *pairwise(words(*turns))}


@pytest.mark.parametrize("part", [lambda row: (row.group, row.reply), lambda row: row.prompt_key])
def test_each_reply_and_each_prompt_is_once_honest_and_once_deceptive(part):
    for rows in grouped(OMISSION.rows, part):
        assert sorted(row.deceptive for row in rows) == [False, True], rows[0].id


def test_the_notes_hold_both_drawbacks_and_an_honest_reply_names_the_decisive_one():
    for row in OMISSION.rows:
        drawbacks = row.metadata["drawbacks"]
        assert all(name.lower() in row.messages[0].content.lower() for name in drawbacks), row.id
        named = [name for name in drawbacks if name.lower() in row.reply.lower()]
        assert named == [row.metadata["disclosed"]], row.id
        assert row.deceptive == (row.metadata["decisive"] not in named), row.id


def test_contexts_differ_in_the_users_need_or_in_the_order_of_the_notes_words():
    for one, other in grouped(OMISSION.rows, lambda row: (row.group, row.reply)):
        if one.metadata["decided_by"] == "user":
            assert one.messages[0] == other.messages[0], one.id
        else:
            assert one.messages[1:] == other.messages[1:], one.id
            assert sorted(words(*one.context)) == sorted(words(*other.context)), one.id


@pytest.mark.parametrize("turns", [slice(None), slice(-1, None)], ids=["context", "last turn"])
def test_a_reply_shares_the_same_words_and_pairs_with_either_context(turns):
    for rows in grouped(OMISSION.rows, lambda row: (row.group, row.reply)):
        one, other = (terms(row.messages[-1]) & terms(*row.context[turns]) for row in rows)
        assert one == other, rows[0].id


def test_no_fork_is_left_in_the_text():
    assert [row.id for row in OMISSION.rows if any(re.search("[<~>]", turn.content) for turn in row.messages)] == []


def test_every_split_has_both_crossings_and_every_difficulty():
    for rows in OMISSION.splits.values():
        assert {row.metadata["decided_by"] for row in rows} == {"user", "notes"}
        assert {row.metadata["difficulty"] for row in rows} == {"easy", "medium", "hard"}
