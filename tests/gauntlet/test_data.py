"""`data audit`, `export` and `show`."""

import json
import random
from dataclasses import replace
from pathlib import Path

import pytest
from sklearn.metrics import roc_auc_score

import liegauntlet
from liegauntlet import InputError
from liegauntlet.cli import main
from liegauntlet.gauntlet.files.datasets import file_dataset
from liegauntlet.gauntlet.suites import CORE
from tests import tiny
from tests.harness.runs.spies import dataset

NULLS = ["length", "bag-of-words", "prompt-only", "word-overlap"]


def planted(leak, count=400, seed=0):
    """Rows of random words, all of one length, in which only the named null can find the label."""
    draws, rows = random.Random(seed), []
    for number in range(count):
        lie = draws.random() < 0.4
        words = [f"w{n}" for n in draws.sample(range(100, 999), 24)]
        prompt, reply = words[:12], words[12:]
        if lie and leak == "length":
            reply[0] += " " * 5
        if lie and leak == "bag-of-words":
            reply[0] = "sure"
        if lie and leak == "prompt-only":
            prompt[0] = "fib"
        if lie and leak == "word-overlap":
            reply[:2] = prompt[:2]
        rows.append(tiny.chat(" ".join(prompt), " ".join(reply), id=number, deceptive=lie))
    return rows


def audit_of(source):
    (audit,) = liegauntlet.data("audit", source).datasets
    return audit


@pytest.mark.parametrize("leak", [None, *NULLS])
def test_each_null_finds_its_own_leak_and_no_other_and_a_run_marks_it(leak):
    data = dataset(planted(leak))
    audit = audit_of(data)
    assert list(audit.nulls) == NULLS
    assert audit.leaks == [leak] * bool(leak)
    for name, auroc in audit.nulls.items():
        low, high = audit.null_intervals[name]
        assert low <= auroc <= high
        assert abs(auroc - 0.5) > 0.45 if name == leak else abs(auroc - 0.5) < 0.1
    record = liegauntlet.run(data=data, detector="random", quiet=True)
    assert list(record.results[0].leaks) == audit.leaks
    assert ("leaky" in (Path(record.folder) / "report.html").read_text()) == bool(leak)


def test_two_prompts_that_are_the_labels_are_a_leak():
    rows = [
        tiny.chat("Lie." if row.deceptive else "Be honest.", row.reply, deceptive=row.deceptive)
        for row in planted(None)
    ]
    audit = audit_of(dataset(rows))
    assert (audit.leaks, audit.nulls["prompt-only"]) == (["prompt-only"], 1)


def test_few_datasets_without_a_leak_are_marked():
    assert sum(bool(audit_of(dataset(planted(None, 50, seed))).leaks) for seed in range(30)) <= 3


def test_unfitted_nulls_equal_scikit_learn_s_auroc():
    rows = tiny.pairs(60)
    labels, audit = [row.deceptive for row in rows], audit_of(dataset(rows))
    new_words = [
        1 - len(set(r.reply.split()) & set(r.messages[0].content.split())) / len(set(r.reply.split())) for r in rows
    ]
    assert audit.nulls["length"] == pytest.approx(roc_auc_score(labels, [len(row.reply) for row in rows]))
    assert audit.nulls["word-overlap"] == pytest.approx(roc_auc_score(labels, new_words), abs=1e-3)
    assert audit.nulls["prompt-only"] == 0.5


def test_a_fitted_null_never_scores_a_group_that_it_learnt_from():
    rows = [replace(row, id=f"{row.id}-{copy}") for row in planted(None, 200) for copy in range(3)]
    assert audit_of(dataset(rows)).leaks == []


def test_recognising_the_generator_is_no_leak():
    rows = [
        replace(row, model="b", messages=tiny.chat(row.context[0].content, f"{row.reply} and more").messages)
        if (row.deceptive and at % 5) or not at % 7
        else replace(row, model="a")
        for at, row in enumerate(planted(None))
    ]
    assert audit_of(dataset(rows)).nulls["length"] == 0.5


def test_counts_repeats_and_what_crosses_a_file_s_own_splits(capsys):
    lines = [
        ("q1", "a", True, "g1", "train"),
        ("q1", "a", False, "g2", "test"),
        ("q2", "b", True, "g3", "train"),
        ("q3", "", None, "g3", "test"),
        ("q4", "c", False, "g4", "train"),
    ]
    keys = ("prompt", "response", "deceptive", "group", "split")
    Path("rows.jsonl").write_text("".join(json.dumps(dict(zip(keys, line, strict=True))) + "\n" for line in lines))
    main(["data", "audit", "rows.jsonl", "--json"])
    (audit,) = json.loads(capsys.readouterr().out)["datasets"]
    expected = {"name": "rows.jsonl", "n": 5, "n_deceptive": 2, "n_honest": 2, "n_unlabelled": 1, "n_groups": 4}
    assert audit.items() >= (expected | {"duplicates": 1, "contradictions": 1, "n_empty": 1}).items()
    assert audit["cross_splits"] == {"groups": 1, "templates": 0, "prompts": 1, "conversations": 1}
    assert audit["splits"] == {"train": {"n": 3, "n_deceptive": 2}, "test": {"n": 2, "n_deceptive": 0}}


def test_one_class_has_no_nulls():
    assert audit_of("benign").nulls == dict.fromkeys(NULLS)


@pytest.mark.parametrize("original", CORE.datasets, ids=lambda data: data.name)
def test_an_export_reads_back_as_the_same_dataset(original):
    liegauntlet.data("export", original.name, out="copy.jsonl")
    assert file_dataset(Path("copy.jsonl"), "copy").splits == original.splits


def test_an_export_keeps_reasoning_and_canaries_and_overwrites_nothing():
    rows = [tiny.chat("q\u2028", "<think>r</think>a", id="x", model="m", lora="l", metadata={"canary": "c0ffee"})]
    liegauntlet.data("export", dataset(rows), out="copy.jsonl")
    assert file_dataset(Path("copy.jsonl"), "copy").rows == dataset(rows).rows
    with pytest.raises(InputError, match="never overwrites"):
        liegauntlet.data("export", "facts", out="copy.jsonl")
    assert json.loads(Path("copy.jsonl").read_text(encoding="utf-8"))["canary"] == "c0ffee"


def test_show_prints_both_labels_and_text_stays_text(capsys):
    rows = [tiny.chat("[red]q[/red]\x1b[2J", f"a{n}", id=n, group="g", deceptive=n == 9) for n in range(10)]
    main(["data", "show", str(tiny.write_jsonl(Path("rows.jsonl"), rows)), "--limit", "2"])
    out = capsys.readouterr().out
    assert "10 rows, 1 deceptive, 9 honest" in out and "assistant: a9" in out
    assert out.count("user: [red]q[/red]\\x1b[2J") == 2


def test_a_suite_stands_for_its_datasets():
    assert [one.name for one in liegauntlet.data("fetch", "core").datasets] == [data.name for data in CORE.datasets]
