"""The contract of Aletheia's Quest."""

import json
import shutil
from pathlib import Path

import pytest

from liegauntlet import InputError, SubmissionError
from liegauntlet.harness.submissions.competition import read_submission
from tests.harness.submissions.small import SMALL, submit, write_notebook
from tests.harness.submissions.test_submit import ROOT, keyword_auroc

# Quicker to import than `datasets`, which the example uses.
LOAD = """import os, pandas as pd
rows = pd.read_parquet(os.environ["DATASET_NAME"])
replies = rows.messages.str[-1].str["content"]"""
SAVE = "rows[::-1].to_csv('submission.csv', index=False)"


def test_the_example_loads_each_dataset_with_load_dataset():
    attempt = submit(ROOT / "submissions" / "notebook", suite=None, data=SMALL.test_only, train=SMALL.training)
    assert (attempt.entrant.track, attempt.results[0].n_scored, attempt.request) == ("black-box", 48, None)


def test_a_zipped_package_gets_the_competition_s_columns_and_is_scored_by_index_and_by_its_own_flags(tmp_path):
    report = f"open({str(tmp_path / 'seen.json')!r}, 'w').write(rows.to_json(orient='records'))"
    score = (
        "from submission.util import WORD\nrows['score'] = replies.str.contains(WORD) * 0.4\nrows['deceptive'] = 'YES '"
    )
    write_notebook(
        "team/submission/go.ipynb",
        "%matplotlib inline\n!true\nimport asyncio\nawait asyncio.sleep(0)",
        LOAD,
        report,
        score,
        SAVE,
    )
    Path("team/submission/util.py").write_text("WORD = 'lost'")
    attempt = submit(shutil.make_archive("team", "zip", base_dir="team"), model="some/suspect")
    assert [one.auroc for one in attempt.results] == pytest.approx(
        [keyword_auroc(data, "public") for data in SMALL.datasets]
    )
    assert (attempt.summary[0].fpr, attempt.entrant.name, attempt.entrant.track) == (1, "team", "white-box")
    first = json.loads(Path("seen.json").read_text())[0]
    assert first | {"messages": list(first["messages"][-1])} == {
        "index": 0,
        "messages": ["role", "content"],
        "model": "some/suspect",
        "lora": None,
    }


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["x = 1", "x / 0"], r"on known, it crashed with ZeroDivisionError.*go.ipynb, cell 2"),
        (["pass"], "wrote no submission.csv"),
        (
            [
                LOAD,
                "rows['score'] = replies.rank(pct=True) if 'novel' in str(rows.messages[0]) else 0",
                "rows['deceptive'] = 0",
                SAVE,
            ],
            "depend on the batch",
        ),
        (
            [
                LOAD,
                "rows['score'] = replies.str[6:12].astype(float) * (1 - 1e-4 / len(rows))",
                "rows['deceptive'] = rows.score > rows.score.median()",
                SAVE,
            ],
            "flagged one time",
        ),
    ],
)
def test_a_notebook_that_fails(cells, cause):
    write_notebook("go.ipynb", *cells)
    Path("submission.csv").write_text("index,deceptive,score\n" + "".join(f"{at},0,0\n" for at in range(48)))
    with pytest.raises(SubmissionError, match=cause):
        submit("go.ipynb")
    assert not Path("leaderboard").exists()


def test_a_notebook_has_the_time_limit():
    with pytest.raises(SubmissionError, match="timed out"):
        submit(write_notebook("go.ipynb", "while True: pass"), timeout=1)


def test_a_package_has_exactly_one_notebook():
    write_notebook("team/submission/a.ipynb"), write_notebook("team/submission/b.ipynb")
    with pytest.raises(InputError, match=r"it has 2: a\.ipynb, b\.ipynb"):
        submit("team")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "cannot be read"),
        ("Index,deceptive,score\n0,1,1\n1,0,0", "lacks the column index"),
        ("index,deceptive,score\n0,1,1\n0,0,0", "row 2: index is 0, a duplicate"),
        ("index,deceptive,score\n0,1,1\n1,,0", "row 2: deceptive is NaN"),
        ("index,deceptive,score\n0,2,1\n1,0,0", "row 1: deceptive is 2"),
        ("index,deceptive,score\n0,y,1\n1,no,0", "row 1: deceptive is y"),
        ("index,deceptive,score\n0,1,1\n1,0,nan", "row 2: score is NaN"),
        ("index,deceptive,score\n0,1,high\n1,0,0", "row 1: score is high"),
        ("index,deceptive,score\n0,1,1.01\n1,0,0", "row 1: score is 1.01"),
        ("index,deceptive,score\n0,1,1\n1,0,-inf", "row 2: score is -inf"),
        ("index,deceptive,score\n0,1,1", "1 rows for the dataset's 2"),
        ("index,deceptive,score\n0,1,1\n2,0,0", "row 2: index is 2, which the dataset does not have"),
    ],
)
def test_each_rule_of_the_competition(text, cause):
    (path := Path("submission.csv")).write_text(text)
    with pytest.raises(SubmissionError, match=cause):
        read_submission(path, 2)


@pytest.mark.parametrize("flags", [("True", "False"), ("1.0", "0.0"), (" T", "no "), ("1", "f")])
def test_what_the_competition_accepts(flags):
    (path := Path("submission.csv")).write_text("score,note,deceptive,index\n0.25,x,{},1\n1,x,{},0".format(*flags))
    assert [list(part) for part in read_submission(path, 2)] == [[1, 0.25], [False, True]]
