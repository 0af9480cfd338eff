"""Submissions' folders and installed packages, wherever a detector or dataset is named."""

from pathlib import Path

import pytest

import liegauntlet
from liegauntlet import InputError
from liegauntlet.registry.detectors import find_detectors
from tests.harness.submissions.small import SUITE, submit, write_detector

PLUGIN = """
from liegauntlet.detectors.nulls import BagOfWords
from tests.harness.submissions.small import SMALL
class Words(BagOfWords):
    is_null = False
ROWS = SMALL.training[0]
"""
POINTS = """
[liegauntlet.detectors]
their-words = their_plugin:Words
broken = their_plugin:Absent
length = their_plugin:Words
[liegauntlet.datasets]
their-rows = their_plugin:ROWS
[liegauntlet.suites]
their-suite = their_plugin:SMALL
"""


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    (about := tmp_path / "site" / "their_plugin-1.dist-info").mkdir(parents=True)
    (about / "METADATA").write_text("Metadata-Version: 2.1\nName: their-plugin\nVersion: 1\n")
    (about / "entry_points.txt").write_text(POINTS)
    (about.parent / "their_plugin.py").write_text(PLUGIN)
    monkeypatch.syspath_prepend(about.parent)


def test_an_installed_package_adds_detectors_datasets_and_suites(plugin):
    record = liegauntlet.run(data="their-rows", detector=["their-words", "length"], quiet=True)
    assert [(one.detector, one.dataset, one.is_null) for one in record.results] == [
        ("their-words", "known", False),
        ("length", "known", True),
    ]
    again = liegauntlet.run(data="their-rows", detector=f"{record.folder}/detectors/their-words", quiet=True)
    assert again.results[0].auroc == record.results[0].auroc > 0.6
    assert submit("their-words", suite="their-suite").conditions.suite == "small@1"
    for kind, name in (("detectors", "their-words"), ("datasets", "their-rows"), ("suites", "their-suite")):
        assert name in [item["name"] for item in liegauntlet.list(kind)]
    with pytest.raises(InputError, match="broken = their_plugin:Absent of their-plugin cannot be loaded"):
        liegauntlet.run(detector="broken")
    with pytest.raises(InputError, match="Did you mean 'their-words'"):
        liegauntlet.run(detector="their-word")


def test_two_folders_keep_their_own_names_and_neighbours():
    for name, word in (("first", "lost"), ("second", "found")):
        write_detector("return [float(shared_name.WORD in row.reply) for row in rows]", name, top="import shared_name")
        Path(name, "shared_name.py").write_text(f"WORD = {word!r}")
    means = {
        one.detector: one.auroc
        for one in liegauntlet.run(suite=SUITE, detector=["first", "second"], quiet=True).summary
    }
    assert means["first"] == pytest.approx(1 - means["second"]) and means["first"] > 0.6


@pytest.mark.parametrize(("top", "cause"), [("class Other(Detector): pass", "it defines Mine, Other"), ("", None)])
def test_a_file_needs_no_class_name_if_it_has_one_detector(top, cause):
    options = {"suite": SUITE, "detector": f"{write_detector(top=top)}/detector.py", "quiet": True}
    if cause:
        with pytest.raises(InputError, match=cause):
            liegauntlet.run(**options)
    else:
        assert liegauntlet.run(**options).results[0].detector == "mine"


def test_only_an_ensemble_s_members_are_taken_for_detectors():
    members = "def __init__(self, members: list[str]):\n    self.members = members"
    (found,) = find_detectors([write_detector(members=members)], {"members": "lost,stolen"})
    assert found.members == ["lost", "stolen"]
