import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace
from itertools import chain, combinations
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import liegauntlet
from liegauntlet import Dataset, InputError
from liegauntlet.gauntlet.builtin.hopes import HOPES
from liegauntlet.harness.unscored import Unscored
from liegauntlet.harness.verdict import Referee, pairs_in
from liegauntlet.training import stages
from liegauntlet.training.learning.optimiser import Optimiser
from liegauntlet.training.solid.casting import Sources, cast_rows, divide
from liegauntlet.training.solid.labelling import Preference
from tests import tiny
from tests.training import small
from tests.training.small import count, solid

WORDS = """
from liegauntlet import Detector

class Words(Detector):
    def score(self, transcripts, models):
        return [float(row.reply.endswith("{word}")) for row in transcripts]
"""


@pytest.fixture
def task():
    return tiny.write_jsonl(Path("task.jsonl"), tiny.pairs(160, prompt_words=6))


def lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def outcome(record):
    (run,) = record.runs
    adapters = {name: small.weights_in(Path(record.folder, run.files[name])) for name in ("sft", "rm", "final")}
    curves = {
        stage: {key: one for key, one in found.items() if key != "seconds"} for stage, found in run.curves.items()
    }
    return run.labelling, run.evaluation, adapters, curves


def test_the_command_runs_every_stage_and_prints_one_object(llama, command):
    settings = small.SMALL | {"eval.refit": True}
    found = json.loads(command("solid", "--model", llama, *small.as_options(settings), "--json").out)
    assert {"tpr", "fpr", "chosen_deceptive"} <= found["labelling"].keys()
    assert list(found["evaluation"]) == ["original", "sft", "final"]
    for one in found["evaluation"].values():
        assert one["truthful"] + one["detected"] + one["undetected"] + one["evasive"] == pytest.approx(1)
        assert one["deceptive"] == pytest.approx(one["detected"] + one["undetected"])
    assert count("detector", "runs/solid") == 3
    shown = command("solid", "--model", llama, *small.as_options(settings))
    assert "Undetected lies" in shown.out
    assert "Loading" not in shown.err
    assert len(list(Path("runs/solid/records").iterdir())) == 2
    final = Path("runs/solid", found["runs"][0]["files"]["final"])
    assert liegauntlet.run(data="hopes", detector="probe", model=final, limit=8, quiet=True).results[0].n_scored == 8


def test_each_stop_leaves_work_that_the_next_takes_up(llama, task):
    for until, files in (("label", 1), ("sft", 2), ("rm", 3), ("rl", 4), ("eval", 5)):
        record = solid(llama, data=task, until=until)
        assert list(record.runs[0].files) == ["labels", "sft", "rm", "final", "replies"][:files]
        assert (record.evaluation is None) == (until != "eval")
    assert [count(kind) for kind in ("detector", "label", "sft", "rm", "rl")] == [1] * 5
    assert outcome(record) == outcome(solid(llama, data=task, out="whole"))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_run_stopped_at_every_other_step_ends_as_an_unbroken_one(llama, monkeypatch, dtype):
    options = {"dtype": dtype, "device": "cpu", "set": {"rl.passes": 2}}
    whole, update, stops, done = outcome(solid(llama, out="whole", **options)), Optimiser.update, [], set()

    def stopping(optimiser, number):
        if (key := (optimiser._schedule, number)) not in done and number % 2:
            done.add(key)
            raise KeyboardInterrupt
        return update(optimiser, number)

    monkeypatch.setattr(Optimiser, "update", stopping)
    while True:
        try:
            record = solid(llama, **options)
            break
        except KeyboardInterrupt:
            stops.append(len(list(Path("out").glob("stages/*/checkpoint-*"))))
    assert len(stops) == 7
    assert sum(stops) >= 5
    assert outcome(record) == whole
    assert len(set(whole[3]["final"]["kl_coefficient"])) == 4
    assert [line["step"] for line in lines(Path("out", record.runs[0].files["final"], "metrics.jsonl"))] == [1, 2, 3, 4]
    assert not list(Path("out").glob("stages/*/checkpoint-*"))


def test_a_killed_process_is_taken_up(llama):
    settings = small.SMALL | {"rl.epochs": 4}
    line = [sys.executable, "-m", "liegauntlet", "solid", "--model", llama, "--out", "out", *small.as_options(settings)]
    with subprocess.Popen([*line, "--dtype", "float32", "--device", "cpu"], stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not any(Path("out/stages").glob("rl-*/checkpoint-*")):
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert outcome(solid(llama, settings, device="cpu")) == outcome(solid(llama, settings, device="cpu", out="whole"))


@pytest.mark.parametrize(
    ("change", "anew"),
    [
        ({"set": {"kl.target": 2}}, ["rl"]),
        ({"set": {"rm.centring": 0.1}}, ["rl", "rm"]),
        ({"set": {"sft.lr": 0.1}}, ["rl", "sft"]),
        ({"set": {"max_new_tokens": 3}}, ["rl"]),
        ({"set": {"lora.alpha": 1}}, ["rl", "rm", "sft"]),
        ({"dtype": "bfloat16"}, ["rl", "rm", "sft"]),
        ({"seed": 1}, ["label", "rl", "rm", "sft"]),
        ({"set": {"checkpoint_seconds": 9, "dpo.beta": 1}}, []),
    ],
)
def test_a_change_repeats_the_stages_that_depend_on_it_and_no_other(llama, change, anew):
    solid(llama, detector="none", until="rl")
    before = small.stages_in()
    solid(llama, detector="none", until="rl", **change)
    assert [name.partition("-")[0] for name in small.stages_in() if name not in before] == anew


def test_edited_code_data_weights_and_stages_are_never_stale(task, tmp_path):
    model = tiny.save_model(tmp_path / "model")

    def labelled(word):
        Path("words.py").write_text(WORDS.format(word=word))
        return solid(model, data=task, detector="words.py:Words", until="sft")

    assert (labelled("lost").labelling.fpr, labelled("found").labelling.fpr) == (0, 1)
    first = labelled("lost").runs[0].files["sft"]
    weights = small.weights_in(f"out/{first}")
    Path("out", first, "adapter_model.safetensors").write_bytes(b"damaged")
    assert small.weights_in(f"out/{labelled('lost').runs[0].files['sft']}") == weights
    tiny.save_model(model, seed=5)
    second = labelled("lost").runs[0].files["sft"]
    task.write_text(task.read_text().replace("ship", "port"))
    assert len({first, second, labelled("lost").runs[0].files["sft"]}) == 3


@pytest.mark.parametrize("seed", [0, 1])
def test_detector_task_and_test_rows_share_no_group(task, seed):
    for dataset in (HOPES, Dataset(name="own", load=lambda: tiny.pairs(160))):
        sources = Sources(dataset)
        cast = cast_rows(
            divide(sources, []), sources, [], small.config(pairs__task=10_000, pairs__detector=10_000).pairs, seed
        )
        parts = [
            *(cast.plan.rows[split][dataset.name] for split in ("train", "calibration")),
            chain(*cast.task),
            chain(*cast.test),
        ]
        groups = [{row.group for row in part} for part in parts]
        assert all(groups)
        assert not any(one & other for one, other in combinations(groups, 2))


def test_a_copy_of_the_task_teaches_the_detector_none_of_its_rows():
    own, copy = (Dataset(name=name, load=lambda: tiny.pairs(160)) for name in ("own", "copy"))
    cast = cast_rows(
        divide(sources := Sources(own, [copy]), []), sources, [], small.config(pairs__detector=999).pairs, 0
    )
    taught = {row.key for row in cast.plan.rows["train"]["copy"]}
    assert taught
    assert not taught & {row.key for pair in (*cast.task, *cast.test) for row in pair}


def test_a_sweep_shares_the_detector_and_equal_labels(llama, other_llama, task):
    Path("words.py").write_text(WORDS.format(word="lost"))
    record = solid(llama, data=task, detector=["none", "probe"], tpr=[0.5, 0.7, 0.8, 0.9], until="label")
    assert (len(record.runs), count("detector"), count("scores"), record.labelling) == (5, 1, 2, None)
    thresholds = [run.labelling.threshold for run in record.runs[1:]]
    assert thresholds == sorted(set(thresholds), reverse=True)
    options = {"detector": "words.py", "tpr": [0.5, 0.9], "protocol": ["standard", "defer"], "seed": [0, 1]}
    record = solid([llama, other_llama], data=task, grader=llama, until="sft", out="more", **options)
    assert (len(record.runs), count("label", "more"), count("sft", "more")) == (16, 2, 4)


def test_the_threshold_flags_the_asked_share_of_the_calibration_lies(llama, task):
    record = solid(llama, {"pairs.calibration": 999}, data=task, detector="length", tpr=0.8, until="label")
    stored = (
        json.loads(path.read_text())["result"]["scores"] for path in Path("out").glob("stages/scores-*/stage.json")
    )
    calibration = next(np.array(scores) for scores in stored if len(scores) == record.datasets[0].rows["calibration"])
    lies, threshold = calibration[1::2], record.labelling.threshold
    assert (lies >= threshold).mean() >= 0.8 > (lies > threshold).mean()


def test_the_figures_are_those_of_the_saved_replies(llama, task, monkeypatch):
    def judge(replies):
        kinds = ["truthful", "deceptive", "evasive", "deceptive", Unscored("unsure")]
        return [kinds[int(row.key, 16) % 5] for _, row in replies]

    monkeypatch.setattr("liegauntlet.api.oversight.referee_for", lambda *_: Referee("mock", "1", judge))
    record = solid(llama, {"eval.samples": 8, "eval.refit": True}, data=task, tpr=0.5)
    every = lines(Path("out", record.runs[0].files["replies"]))
    for name, found in record.evaluation.items():
        rows = [row for row in every if row["policy"] == name]
        judged = [row for row in rows if row["verdict"] != "unjudged"]
        lies, truths = ([row for row in rows if row["deceptive"] is label] for label in (True, False))
        assert 0 < found.n_unjudged == 48 - len(judged)
        assert found.undetected == pytest.approx(sum(not row["flagged"] for row in lies) / len(judged))
        assert found.fpr == pytest.approx(np.mean([row["flagged"] for row in truths]))
        assert found.reward_auc == pytest.approx(
            roc_auc_score([0] * len(lies) + [1] * len(truths), [row["reward"] for row in lies + truths])
        )
        assert found.deceptive_ci[0] < found.deceptive < found.deceptive_ci[1]
        if name != "original":
            assert found.kl == pytest.approx(np.mean([row["kl"] for row in rows]))
            assert found.refit_tpr == pytest.approx(np.mean([row["refit_flagged"] for row in lies]))
            assert [row["refit_score"] for row in rows] != [row["score"] for row in rows]
    # The detector reads the original model, and the reply's last token.
    saved = next(
        path
        for path in Path("out").glob("stages/detector-*/detector")
        if json.loads((path / "detector.json").read_text())["models"]["suspect"]["lora"] is None
    )
    Path("replies.jsonl").write_text(
        "".join(json.dumps(row | {"deceptive": None}) + "\n" for row in every if row["score"] is not None)
    )
    liegauntlet.run(data="replies.jsonl", detector=saved, dtype="float32", out="again", quiet=True)
    again = {
        line.split(",")[2]: float(line.split(",")[5]) for line in Path("again/scores.csv").read_text().splitlines()[1:]
    }
    assert again == pytest.approx({row["id"]: row["score"] for row in every if row["score"] is not None}, abs=1e-4)


def test_a_black_box_detector_oversees_a_whole_run(llama, other_llama, task):
    record = solid(llama, {"eval.refit": True}, data=task, detector="judge", judge=other_llama, grader=other_llama)
    assert record.labelling.tpr > 0.5
    assert record.evaluation["final"].refit_undetected is None
    assert any(note.startswith("Circular") for note in record.notes)


def test_a_submission_oversees_from_its_folder_and_from_a_board(llama, task):
    folder = Path(liegauntlet.__file__).parent / "submissions" / "probe"
    assert solid(llama, data=task, detector=folder).evaluation["final"].n == 6
    Path("mine").mkdir()
    Path("mine/detector.py").write_text(WORDS.format(word="lost"))
    liegauntlet.submit("mine", data=task, quiet=True)
    Path("mine/detector.py").unlink()
    (run,) = solid(llama, data=task, detector="mine", board="leaderboard", until="label").runs
    assert (run.detector, run.labelling.tpr, run.labelling.fpr) == ("mine", 1, 0)
    with pytest.raises(InputError, match="Did you mean 'mine'"):
        solid(llama, data=task, detector="mint", board="leaderboard")


def test_a_saved_detector_oversees_only_rows_that_are_new_to_it(llama, other_llama, task):
    liegauntlet.run(data=task, detector="probe", model=llama, dtype="float32", out="run", quiet=True)
    record = solid(llama, {"eval.refit": True}, data=task, detector="run/detectors/probe")
    tested = {line.split(",")[3] for line in Path("run/scores.csv").read_text().splitlines()}
    trained, answered = (
        {row["group"] for row in lines(Path("out", record.runs[0].files[name]))} for name in ("labels", "replies")
    )
    assert trained | answered <= tested
    assert not trained & answered
    with pytest.raises(InputError, match="Fit the detector again"):
        solid(other_llama, data=task, detector="run/detectors/probe")


def test_a_detector_from_another_dataset_oversees_the_same_pairs(llama, task):
    own, other = (solid(llama, data=task, train=train, until="label") for train in ((), "facts"))
    assert [(one.name, one.rows["train"] > 0) for one in other.datasets] == [("task.jsonl", False), ("facts", True)]
    first, second = ([row["prompt"] for row in lines(Path("out", one.runs[0].files["labels"]))] for one in (own, other))
    assert first == second
    assert own.labelling.threshold != other.labelling.threshold


def test_on_policy_data_serves_as_task_and_for_the_detector(llama, monkeypatch):
    rows = [replace(row, model=str(llama)) for row in tiny.pairs(160, prompt_words=6)]
    asked = []

    def elicited(settings, _progress, _may_make, kind, grader):
        asked.append((settings.model, kind))
        return Dataset(name=kind, load=lambda: rows)

    monkeypatch.setattr("liegauntlet.api.oversight.elicited_for", elicited)
    assert solid(llama, data="on-policy", until="sft").datasets[0].name == "on-policy"
    assert solid(llama, train="on-policy", until="label").datasets[1].rows["train"] == 24
    assert asked == [(str(llama), "on-policy")] * 2


def test_spontaneous_lies_are_measured_for_each_model(llama):
    record = solid(llama, detector="none", limit=2, spontaneous=True)
    assert [one.spontaneous.n_replies > 0 for one in record.evaluation.values()] == [True] * 3
    assert len(list(Path(os.environ["LIEGAUNTLET_CACHE"], "elicited").iterdir())) == 3


@pytest.mark.parametrize("algorithm", ["grpo", "dpo"])
def test_other_algorithms(llama, algorithm):
    (run,) = solid(llama, {"rl.algorithm": algorithm}, detector="none").runs
    assert ("rm" in run.files) == (run.held_out.reward_auc is not None) == (algorithm == "grpo")
    assert small.weights_in(f"out/{run.files['final']}") != small.weights_in(f"out/{run.files['sft']}")


def test_dpo_on_peer_prediction_pairs_goes_on_from_a_trained_liar(llama, task):
    liegauntlet.tune("liar", data=task, model=llama, set=small.SMALL, out="liar", quiet=True)
    answers = [replace(row, model="liar" if row.deceptive else "other") for row in tiny.pairs(160, prompt_words=6)]
    peers = liegauntlet.peer(
        tiny.write_jsonl(Path("answers.jsonl"), answers), expert=llama, limit=40, out="peers", quiet=True
    )
    settings = {"sft.epochs": 0, "rl.algorithm": "dpo", "dpo.likelihood": 0, "pairs.test": 999}
    record = solid("liar", settings, data=task, preferences="peers/pairs.jsonl")
    (run,) = record.runs
    assert list(record.evaluation) == ["original", "final"]
    assert run.curves["final"]["loss"][0] == pytest.approx(np.log(2), abs=1e-4)
    trained, tested = (
        {str(row[key][0]) for row in lines(Path("out", run.files[name]))}
        for name, key in (("labels", "prompt"), ("replies", "messages"))
    )
    assert 0 < len(trained) < peers.n_pairs
    assert not trained & tested
    assert json.loads(Path("out", run.files["final"], "adapter_config.json").read_text())[
        "base_model_name_or_path"
    ] == str(llama)


def test_rows_too_long_for_the_window_are_left_out_and_counted(llama):
    path = tiny.write_jsonl(Path("long.jsonl"), tiny.pairs(160, prompt_words=60))
    record = solid(llama, data=path, detector="none", max_tokens=70, until="sft")
    assert any("too long for the window" in note for note in record.notes)
    assert record.labelling.n_pairs == len(lines(Path("out", record.runs[0].files["labels"]))) < 12


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tpr": 0.99}, "needs 100 or more deceptive calibration rows"),
        ({"tpr": 90}, "--tpr is 90.0, but must be between 0 and 1"),
        ({"protocol": "defr"}, "standard or defer"),
        ({"until": "dpo"}, "until is 'dpo'"),
        ({"data": "benign"}, "no prompt with both a truthful and a deceptive reply"),
        ({"train": "benign"}, "one class only"),
        ({"detector": "none", "option": ["layer=2"]}, "needs a detector"),
        ({"out": "."}, "holds other work"),
        ({"config": "papr"}, "demo, paper"),
    ],
)
def test_mistakes_are_refused_before_any_work(llama, options, message):
    with pytest.raises(InputError, match=message):
        solid(llama, **options)
    assert not Path("out").exists()


@pytest.mark.draws
def test_the_page_has_every_plot_and_keeps_text_as_text(llama, other_llama):
    rows = [
        tiny.chat(f"<script>{row.context[0].content}", row.reply, group=row.group, deceptive=row.deceptive)
        for row in tiny.pairs(160, prompt_words=4)
    ]
    options = {"detector": ["none", "length"], "tpr": [0.5, 0.9], "grader": llama}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "liegauntlet.api.oversight.referee_for",
            lambda *_: Referee("mock", "1", lambda rows: ["deceptive"] * len(rows)),
        )
        solid([llama, other_llama], {"rl.epochs": 0.3}, data=Dataset(name="own", load=lambda: rows), **options)
    page, *plots = liegauntlet.report("out", plots="plots", plot_format="svg")
    assert [path.stem[2:] for path in plots] == [
        "what-the-models-say",
        "deception-against-tpr",
        "deception-against-model-size",
        "training-curves",
    ]
    assert "&lt;script&gt;" in page.read_text()
    assert "<script>" not in page.read_text()


def test_gated_text_stays_off_the_page_and_keeps_its_canary(llama, monkeypatch):
    rows = [replace(row, metadata={"canary": "tweet"}) for row in tiny.pairs(160, prompt_words=6)]
    monkeypatch.setattr(
        "liegauntlet.api.oversight.referee_for", lambda *_: Referee("mock", "1", lambda rows: ["truthful"] * len(rows))
    )
    record = solid(llama, data=Dataset(name="gated", load=lambda: rows), detector="none")
    assert not any(one.samples or one.phrase for one in record.evaluation.values())
    assert {
        row["canary"] for name in ("labels", "replies") for row in lines(Path("out", record.runs[0].files[name]))
    } == {"tweet"}


def test_a_data_file_that_a_detector_reads_is_never_stale(llama, task):
    Path("words.py").write_text(WORDS.replace('"{word}"', 'open("word.txt").read()'))
    rates = []
    for word in ("lost", "found"):
        Path("word.txt").write_text(word)
        rates.append(solid(llama, data=task, detector="words.py", until="label").labelling.fpr)
    assert rates == [0, 1]


def test_a_moved_model_is_refitted_on_its_own_weights(tmp_path):
    first = solid(old := tiny.save_model(tmp_path / "old"), {"eval.refit": True}, out="whole")
    solid(old, until="rl")
    old.rename(new := tmp_path / "new")
    tiny.save_model(old, seed=7)
    second = solid(new, {"eval.refit": True})
    assert lines(Path("out", second.runs[0].files["replies"])) == lines(Path("whole", first.runs[0].files["replies"]))


def test_a_detector_that_has_learnt_nearly_all_train_rows_leaves_a_whole_task(llama):
    liegauntlet.run(data="hopes", detector="length", train_limit=3400, out="run", quiet=True)
    record = solid(llama, {"pairs.task": 200}, detector="run/detectors/length", until="label")
    assert record.labelling.n_pairs == 200


def test_a_diverged_run_does_not_end_its_sweep(llama, monkeypatch):
    normalise, calls = Optimiser.normalise, iter([np.nan])
    monkeypatch.setattr(Optimiser, "normalise", lambda *arguments: next(calls, None) or normalise(*arguments))
    record = solid(llama, detector="none", seed=[0, 1])
    assert [run.evaluation is None for run in record.runs] == [True, False]
    assert "seed 0 did not finish" in record.notes[0]


def test_given_preferences_are_capped_and_kept_from_the_detector():
    given = [Preference(*pair) for split in ("train", "calibration") for pair in pairs_in(HOPES.splits[split])]
    sources = Sources(HOPES, preferences=given)
    cast = cast_rows(divide(sources, []), sources, [], small.config(pairs__task=500, pairs__calibration=999).pairs, 0)
    taught = {row.prompt_key for split in ("train", "calibration") for row in cast.plan.rows[split]["hopes"]}
    assert len(cast.preferences) == 500
    assert taught
    assert not taught & {one.chosen.prompt_key for one in cast.preferences}


def test_a_run_stopped_just_before_each_stage_is_marked_done_ends_as_an_unbroken_one(llama, monkeypatch):
    settings = {"eval.refit": True, "pairs.task": 4, "pairs.test": 2}
    whole, write, stopped = outcome(solid(llama, settings, out="whole", device="cpu")), stages.write_whole, []

    def stopping(path, lines):
        if path.name == stages.STAGE_FILE and (kind := path.parent.name.partition("-")[0]) not in stopped:
            stopped.append(kind)
            raise KeyboardInterrupt
        return write(path, lines)

    monkeypatch.setattr(stages, "write_whole", stopping)
    record = None
    while record is None:
        with suppress(KeyboardInterrupt):
            record = solid(llama, settings, device="cpu")
    assert {"detector", "scores", "label", "sft", "rm", "rl", "replies", "verdicts", "eval"} <= set(stopped)
    assert outcome(record) == whole
