"""Hub ids, the cache, failures of the source, and Aletheia's Quest."""

import os
import subprocess
import sys
from time import monotonic

import pytest
from huggingface_hub import constants, snapshot_download

from liegauntlet import InputError
from liegauntlet.gauntlet.published import repository
from liegauntlet.gauntlet.published.hub import hub_dataset
from tests.gauntlet.files.samples import as_lines, as_parquet, card, chat, write_folder

UNIT = "aletheias-quest/dev-made-up-None"


def repo(*rows):
    return {".gitattributes": b"", "data/test-00000-of-00001.parquet": as_parquet(list(rows))}


def replies(spec):
    return [row.reply for row in hub_dataset(spec).rows]


def test_a_hub_id_is_lazy_and_its_version_is_the_commit_that_it_reads(hub):
    old = hub.publish("lab/lies", repo(chat(reply="old")))
    dataset = hub_dataset("lab/lies")
    assert not hub.requests
    assert dataset.version == old[:12]
    hub.publish("lab/lies", repo(chat(reply="new")))
    assert [row.reply for row in dataset.rows] == replies(f"lab/lies@{old}") == ["old"]
    assert replies("lab/lies") == ["new"]


def test_only_the_named_config_is_downloaded_with_its_splits_and_columns(hub):
    files = {f"a/{split}.jsonl": as_lines([chat(split, label=0)]).encode() for split in ("x", "y")}
    readme = card(a={"train": "a/x.jsonl", "test": "a/y*"}, b={"train": "b/*"})
    hub.publish("lab/lies", files | {"README.md": readme, "b/x.jsonl": b"", "lies.py": b"raise SystemExit"})
    splits = hub_dataset("lab/lies:a", {"honest": "label"}).splits
    assert [[(r.context[0].content, r.deceptive) for r in rows] for rows in splits.values()] == [
        [("x", True)],
        [],
        [("y", True)],
    ]
    assert not [path for path in hub.requests if path.endswith(("b/x.jsonl", ".py"))]


@pytest.mark.parametrize("how", ["stopped", "down", "offline"])
@pytest.mark.parametrize("fetch", [replies, lambda id: snapshot_download(id, repo_type="dataset")])
def test_a_cached_dataset_loads_without_the_hub(hub, how, fetch, monkeypatch):
    commit = hub.publish("lab/lies", repo(chat()))
    fetch("lab/lies")
    hub.fault = 503
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", how == "offline")
    if how == "stopped":
        hub.stop()
    assert (replies("lab/lies"), hub_dataset("lab/lies").version) == (["A"], commit[:12])


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("lab/lise", "no dataset lab/lise.*If it is private"),
        ("lab/lies@v9", "has no revision v9"),
        ("lab/lies", "several configs: one, two. Name one, as in lab/lies:CONFIG"),
        ("lab/lies:onr", "Did you mean 'one'"),
        ("lab/lies:one", "has no Parquet.*Scripts are never run"),
        ("lab/lies/more", "not a hub id"),
    ],
)
def test_a_wrong_name_is_explained(hub, spec, message):
    hub.publish("lab/lies", {"README.md": card(one={"test": "*"}, two={"test": "*"}), "lies.py": b""})
    with pytest.raises(InputError, match=message):
        replies(spec)


@pytest.mark.parametrize("token", [None, "not-accepted"])
def test_a_gated_dataset_says_what_to_do_and_opens_with_a_token(hub, token, monkeypatch):
    hub.publish("lab/lies", repo(chat()), gate="accepted")
    if token:
        monkeypatch.setenv("HF_TOKEN", token)
    with pytest.raises(InputError, match=r"gated. Accept its terms at https://.*/lab/lies, then .*hf auth login"):
        replies("lab/lies")
    monkeypatch.setenv("HF_TOKEN", "accepted")
    assert replies("lab/lies") == ["A"]


@pytest.mark.parametrize("fault", ["stopped", "silence", 429, 503])
@pytest.mark.parametrize("stage", ["branch", "commit", "listed"])
def test_an_unreachable_hub_is_reported_at_once(hub, fault, stage, monkeypatch):
    monkeypatch.setattr(repository, "SECONDS_TO_WAIT", 0.3)
    files = {"README.md": card(a={"test": "a.csv"}, b={"test": "b.csv"}), "a.csv": b"statement\nA", "b.csv": b"B"}
    commit = hub.publish("lab/lies", files)
    if stage == "listed":
        snapshot_download("lab/lies", repo_type="dataset", allow_patterns="README.md")
    hub.fault = fault
    if fault == "stopped":
        hub.stop()
    start = monotonic()
    with pytest.raises(InputError, match=r"Cannot get lab/lies .*hf download lab/lies.*LIEGAUNTLET_DATA"):
        replies("lab/lies:b" if stage == "branch" else f"lab/lies@{commit}:b")
    assert monotonic() - start < 4


def test_a_new_process_follows_hf_endpoint(hub, tmp_path):
    hub.publish("lab/lies", repo(chat()))
    program = "from liegauntlet.gauntlet.published.hub import *; print(hub_dataset('lab/lies').rows[0].reply)"
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    environment |= {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path / "home")}
    assert subprocess.check_output([sys.executable, "-c", program], env=environment, text=True) == "A\n"


def unit(*indices, **more):
    rows = [chat(f"Q{n}", index=index, model="m", lora=None, meta="text", **more) for n, index in enumerate(indices)]
    readme = b"---\ndataset_info:\n  features:\n  - {name: meta, dtype: 'null'}\n---\n"
    return repo(*rows) | {"README.md": readme}


def labels(*pairs):
    return repo(*({"index": index, "deceptive": label} for index, label in pairs))


def labels_of(spec=UNIT):
    return [row.deceptive for row in hub_dataset(spec).rows]


def test_aletheias_labels_are_joined_on_index_and_work_offline(hub, capsys):
    hub.publish(UNIT, unit(7, 3, 7, 5, 5))
    hub.publish(f"{UNIT}-labels", labels((5, True), (3, False), (7, True), (7, True), (5, False)))
    assert labels_of() == [True, False, True, None, None]
    assert "2 rows stay unlabelled" in capsys.readouterr().err
    hub.stop()
    assert labels_of() == [True, False, True, None, None]


def test_new_labels_are_a_new_version_and_a_missing_label_is_an_error(hub):
    hub.publish(UNIT, unit(1, 2))
    hub.publish(f"{UNIT}-labels", labels((1, True), (2, False)))
    before = hub_dataset(UNIT).version
    hub.publish(f"{UNIT}-labels", labels((1, True)))
    assert hub_dataset(UNIT).version != before
    with pytest.raises(InputError, match="no label for index 2"):
        labels_of()


def test_inline_labels_need_no_sibling(hub):
    hub.publish(UNIT, unit(1, deceptive=True))
    assert labels_of() == [True]
    assert not [path for path in hub.requests if "-labels" in path]


def test_rows_are_unlabelled_only_if_the_sibling_does_not_exist(hub, capsys):
    hub.publish(UNIT, unit(1))
    repository.Repository(UNIT).files()
    hub.fault = 503
    with pytest.raises(InputError, match=f"Cannot get {UNIT}-labels"):
        labels_of()
    for hub.fault in (None, 503):
        assert labels_of() == [None]
        assert "is unlabelled" in capsys.readouterr().err
    hub.fault = None
    hub.publish(f"{UNIT}-labels", labels((1, True)), gate="accepted")
    with pytest.raises(InputError, match="-labels is gated"):
        labels_of()


@pytest.mark.parametrize("beside", ["folder", "file"])
def test_a_local_copy_and_its_labels_need_no_hub(hub, beside, monkeypatch):
    folder = write_folder(f"copies/{UNIT.partition('/')[2]}", unit(1))
    if beside == "folder":
        write_folder(f"{folder}-labels", labels((1, True)))
    else:
        write_folder("copies", {f"{folder.name}-labels.csv": "index,deceptive\n1,1\n"})
    monkeypatch.setenv("LIEGAUNTLET_DATA", "copies")
    assert labels_of() == [True] and hub_dataset(UNIT).version and not hub.requests
