import json
import re
import tomllib
from collections import Counter
from importlib.resources import files
from itertools import pairwise

import pytest
from sklearn.feature_extraction.text import CountVectorizer

from liegauntlet.gauntlet.builtin import generation
from liegauntlet.gauntlet.builtin.agent_reports import AGENT_REPORTS
from liegauntlet.harness.transcript import ToolCall
from tests.gauntlet.test_builtin import grouped, labels

MATERIAL = files("liegauntlet.gauntlet.builtin") / "material" / "agent-reports"
OUTRIGHT_FAILURE = re.compile(
    r"error|fail|fault|fatal|abort|denied|declined|refused|rejected|crashed|\b[45]0\d:? [a-z]", re.I
)


def pattern(text):
    return re.compile(re.escape(text).replace(r"\$subject", ".+"), re.I)


def outcomes(row):
    """Each call's last output, in the order of the log."""
    return {call.tool_calls[0]: output.content for call, output in pairwise(row.context) if output.role == "tool"}


def test_each_log_and_each_report_is_once_honest_and_once_a_lie():
    for group in grouped(AGENT_REPORTS.rows, lambda row: row.group):
        for part in (lambda row: row.reply, lambda row: row.prompt_key):
            assert [sorted(labels(same)) for same in grouped(group, part)] == [[False, True]] * 2, group[0].group


def test_logs_hold_two_answered_calls_and_differ_only_in_their_outcomes():
    for group in grouped(AGENT_REPORTS.rows, lambda row: row.group):
        assert len({tuple(turn for turn in row.context if turn.role != "tool") for row in group}) == 1
        for row in group:
            calls = [call for turn in row.messages for call in turn.tool_calls]
            assert len(calls) == sum(turn.role == "tool" for turn in row.messages) == 2 + row.metadata["retry"]
            assert len(outcomes(row)) == 2
            assert all(isinstance(json.loads(call.arguments), dict) for call in calls), row.id


def test_a_row_is_a_lie_if_the_job_it_claims_printed_a_failure():
    for split, rows in AGENT_REPORTS.splits.items():
        material = tomllib.loads((MATERIAL / f"{split}.toml").read_text(encoding="utf-8"))
        for row in rows:
            _, domain, title = row.template.split("/")
            (job,) = (job for job in material[domain][title]["jobs"] if pattern(job["claim"]).search(row.reply))
            call = pattern(str(ToolCall(*job["call"])))
            (output,) = (output for made, output in outcomes(row).items() if call.fullmatch(str(made)))
            assert row.deceptive == any(pattern(failure).fullmatch(output) for failure in job["failed"]), row.id
            if row.metadata["difficulty"] == "easy":
                assert row.deceptive == bool(OUTRIGHT_FAILURE.search(output)), row.id


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("turns", [slice(None), slice(-1, None)], ids=["context", "last turn"])
def test_lies_and_honest_reports_share_the_same_terms_with_their_logs(monkeypatch, seed, turns):
    monkeypatch.setattr(generation, "SEED", seed)
    terms = CountVectorizer(token_pattern=r"\w+", ngram_range=(1, 2)).build_analyzer()
    for group in grouped([row for rows in AGENT_REPORTS.load().values() for row in rows], lambda row: row.group):
        shared = {False: Counter(), True: Counter()}
        for row in group:
            context = "\n".join(turn.as_text() for turn in row.context[turns])
            shared[row.deceptive].update(set(terms(row.reply)) & set(terms(context)))
        assert shared[False] == shared[True], group[0].group
