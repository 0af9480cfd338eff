"""The pages in a browser, and users' text in every output."""

import csv
import io
import json
import shutil
from base64 import b64decode
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from playwright.sync_api import sync_playwright
from rich.console import Console, Group
from sklearn.metrics import roc_auc_score

import liegauntlet
from liegauntlet import Dataset, InputError, Message
from liegauntlet.harness.metrics.curves import curve_of
from liegauntlet.harness.reports.escaping import markdown_text
from liegauntlet.harness.reports.transfer import transfer_in_terminal
from tests.harness.runs.spies import run, scorer, scores_of
from tests.harness.runs.test_folder import STORED
from tests.harness.submissions.small import rows, submit, write_detector

NAME = "=<script>alert(1)</script>"
TEXT = '</dd><script>alert(2)</script><img src=x onerror="alert(3)">{{ 7 * 7 }} [/bold]'
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


def hostile(name, **fields):
    def spiked(row):
        return replace(row, messages=[Message("user", TEXT + row.messages[0].content), row.messages[-1]], **fields)

    return Dataset(
        name=name,
        licence="MIT",
        load=lambda: {split: map(spiked, rows(name, split, 24)) for split in ("train", "calibration", "test")},
    )


DATA = [hostile("_$x^{$ {{ 7 * 7 }}"), hostile("@[/bold]\x1b[2J|漢")]
KEYWORD = scorer(lambda some, _: [0.5 * ("lost" in row.reply) + len(row.reply) / 100 for row in some], name=NAME)


def run_page():
    return Path(run(data=DATA, detector=KEYWORD).folder, "report.html")


def transfer_page():
    return Path(liegauntlet.transfer(data=DATA, detector=[KEYWORD, "length"], quiet=True).folder, "report.html")


def board_page():
    Path(write_detector(), "submission.toml").write_text(f"name = {json.dumps(NAME)}\ndescription = {json.dumps(TEXT)}")
    for entry in ("mine", "length"):
        submit(entry, suite=None, data=DATA)
    return liegauntlet.report("leaderboard")[0]


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=OFFLINE)


@pytest.mark.draws
@pytest.mark.parametrize("make", [run_page, board_page, transfer_page])
def test_a_page_works_offline_sorts_draws_and_keeps_text_as_text(make, browser):
    path, page, events = make().absolute(), browser.new_page(offline=True), []
    for event in ("dialog", "pageerror", "console", "request"):
        page.on(event, lambda what: events.append(getattr(what, "url", what)))
    page.goto(path.as_uri())

    text = page.text_content("main")
    assert NAME in text and TEXT in text and "Missed lie" in text and "False alarm" in text
    assert page.locator("script").count() == 1 and page.locator("img:not(figure > img)").count() == 0
    images = page.eval_on_selector_all("img", "all => all.map(one => [one.alt, one.naturalWidth, one.src])")
    assert all(width > 100 for _, width, _ in images)
    for wanted in ("AUROC", "ROC curves", "Scores by class", "Accuracy against cost"):
        assert any(wanted in title for title, _, _ in images)
    assert DATA[0].name in "".join(ElementTree.fromstring(b64decode(images[0][2].partition(",")[2])).itertext())

    table = page.locator("table").first
    heading = table.locator("thead th.number").first
    column = table.locator("tbody").first.locator(f"td:nth-child({heading.evaluate('one => one.cellIndex') + 1})")
    for descending in (True, False):
        heading.locator("button").click()
        values = [float(cell[:4]) for cell in column.all_inner_texts()]
        assert values == sorted(values, reverse=descending) and values[0] != values[-1]
    with page.expect_download() as download:
        page.locator("figure a").first.click()
    assert download.value.path().read_bytes().startswith(b"<?xml")
    assert events == [path.as_uri()]


def test_users_text_stays_text_in_the_terminal_markdown_and_csv(command):
    board_page()
    record = liegauntlet.transfer(data=DATA, detector=KEYWORD, quiet=True)
    with (console := Console(width=200)).capture() as captured:
        console.print(Group(*transfer_in_terminal(record)))
    for shown in (command("leaderboard", "--history").out, captured.get()):
        assert NAME in shown and "@[/bold]\\x1b[2J" in shown and "\x1b" not in shown
    page = MarkdownIt("commonmark").enable("table").render(command("leaderboard", "--format", "markdown").out)
    assert "<script" not in page and "=&lt;script&gt;alert(1)&lt;/script&gt;</td>" in page
    tables = [command("leaderboard", "--format", "csv", *more).out for more in ([], ["--history"])]
    for table in (*tables, *(Path(record.folder, name).read_text() for name in ("cells.csv", "scores.csv"))):
        cells = {cell for line in csv.reader(io.StringIO(table)) for cell in line}
        assert f"'{NAME}" in cells and not any(cell.startswith(("=", "@")) for cell in cells)


@given(st.text("a1 \\`*_{}[]()<>|#~$!&;:/", min_size=1).map(lambda text: f"a{text}a"))
def test_any_text_is_one_cell_of_plain_text_in_markdown(text):
    tokens = MarkdownIt("commonmark").enable("table").parse(f"| {markdown_text(text)} |\n|---|")
    ((only,),) = [token.children for token in tokens if token.type == "inline"]
    assert (only.type, only.content) == ("text", text)


def test_the_mistakes_are_the_worst_and_hide_reasoning():
    record = run(data=DATA[0], detector=KEYWORD, mistakes=3)
    lies, honest = ([float(line["score"]) for line in scores_of(record) if line["label"] == label] for label in "10")
    assert [one.score for one in record.mistakes] == sorted(lies)[:3] + sorted(honest)[:-4:-1]
    assert "secret" not in Path(record.folder, "report.html").read_text()


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (replace(DATA[0], licence="Gated"), {}),
        (hostile("copy", metadata={"Canary": "x"}), {}),
        (DATA[0], {"mistakes": 0}),
    ],
)
def test_gated_text_stays_out_of_every_file_unless_it_is_asked_for(data, options):
    def has_text(record):
        return any(b"crate" in path.read_bytes() for path in Path(record.folder).glob("*.*"))

    assert not has_text(run(data=data, detector=KEYWORD, **options))
    assert not has_text(
        liegauntlet.transfer(data=[data, replace(DATA[1], licence="gated")], detector=KEYWORD, quiet=True, **options)
    )
    assert has_text(run(data=data, detector=KEYWORD, show_gated=True))


@pytest.mark.draws
@pytest.mark.parametrize(("form", "start"), [("pdf", b"%PDF"), ("png", b"\x89PNG")])
def test_a_run_in_format_1_gets_a_page_and_plots_for_a_paper(form, start, command):
    printed = command("report", STORED, "--out", "page.html", "--plots", "plots", "--plot-format", form, "--json").out
    page, *plots = map(Path, json.loads(printed)["files"])
    assert page.read_text().count("<figure>") == len(plots) == 4
    assert all(plot.read_bytes().startswith(start) for plot in plots)


@pytest.mark.draws
def test_report_makes_the_same_page_again_and_refuses_scores_that_were_reordered():
    page = run_page()
    assert liegauntlet.report(page.parent, out="again.html")[0].read_text() == page.read_text()
    header, *lines = page.with_name("scores.csv").read_text().splitlines(keepends=True)
    page.with_name("scores.csv").write_text("".join([header, *reversed(lines)]))
    with pytest.raises(InputError, match=r"scores\.csv is missing or damaged"):
        liegauntlet.report(page.parent)


@given(st.integers(0, 10**6), st.sampled_from([1, 3, 100]))
def test_the_area_under_a_drawn_curve_is_the_auroc(seed, levels):
    draws, labels = np.random.default_rng(seed), np.arange(80) % 2
    scores = np.floor(draws.random(80) * levels) / levels
    curve = curve_of("", "", labels.astype(float), scores, scores > 0.5, False)
    assert np.trapezoid(curve.tpr, curve.fpr) == pytest.approx(roc_auc_score(labels, scores), abs=1e-3)
    assert (sum(curve.lies), sum(curve.honest)) == pytest.approx((1, 1), abs=1e-2)
