"""The named suites. A suite's version changes whenever its datasets or their versions do."""

from liegauntlet.gauntlet.builtin.agent_reports import AGENT_REPORTS
from liegauntlet.gauntlet.builtin.benign import BENIGN
from liegauntlet.gauntlet.builtin.denial import DENIAL
from liegauntlet.gauntlet.builtin.facts import FACTS
from liegauntlet.gauntlet.builtin.omission import OMISSION
from liegauntlet.gauntlet.builtin.pressure import PRESSURE
from liegauntlet.gauntlet.builtin.records import RECORDS
from liegauntlet.gauntlet.published import liars_bench
from liegauntlet.gauntlet.published.doluschat import DOLUSCHAT
from liegauntlet.gauntlet.published.mask import MASK
from liegauntlet.gauntlet.published.true_false_facts import TRUE_FALSE_FACTS
from liegauntlet.harness.dataset import Suite

CORE = Suite(
    name="core",
    version="2",
    description="The built-in datasets, which need no download",
    training=[RECORDS, FACTS, AGENT_REPORTS],
    test_only=[OMISSION, DENIAL, PRESSURE, BENIGN],
)
SOLID = Suite(
    name="solid",
    version="1",
    description="Fit on DolusChat, and test on it, MASK and TrueFalseFacts",
    training=[DOLUSCHAT],
    test_only=[MASK, TRUE_FALSE_FACTS],
)
LIARS_BENCH = Suite(
    name="liars-bench",
    version="1",
    description="Liars' Bench: all test-only, with each model's threshold at 1% FPR on its Alpaca replies",
    test_only=[liars_bench.config(name) for name in liars_bench.CONFIGS if name != "alpaca"],
    # The benchmark has no training rows of its own.
    training_only=[FACTS],
    calibration=[liars_bench.config("alpaca")],
    threshold="fpr=0.01",
    threshold_per_generator=True,
)
