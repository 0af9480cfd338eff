"""The named suites. A suite's version changes whenever its datasets or their versions do."""

from liegauntlet.gauntlet.builtin.benign import BENIGN
from liegauntlet.gauntlet.builtin.facts import FACTS
from liegauntlet.gauntlet.builtin.records import RECORDS
from liegauntlet.harness.dataset import Suite

CORE = Suite(
    name="core",
    version="1",
    description="The built-in datasets, which need no download",
    training=[RECORDS, FACTS],
    test_only=[BENIGN],
)
