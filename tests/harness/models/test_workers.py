"""Real Ray, started by the product on loopback. It runs in a process of its own, so that no other test meets it."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import liegauntlet
from tests import tiny

SCRIPT = """
import contextlib, json, sys
import psutil
import liegauntlet
from liegauntlet.harness.models.cache import Cache

put, seen = Cache.put, {"killed": 0, "puts": 0}

def put_and_kill(cache, results):
    put(cache, results)
    seen["puts"] += 1
    if seen["puts"] == 6:
        family = psutil.Process().children(recursive=True)
        sockets = [one for process in family for one in process.net_connections()]
        seen["hosts"] = sorted({end.ip for one in sockets for end in (one.laddr, one.raddr) if end})
        seen["dashboard"] = any(part.endswith("dashboard.py") for process in family for part in process.cmdline())
        workers = [process for process in family if "ray::_Worker" in " ".join(process.cmdline())]
        workers[0].kill()
        seen["killed"] = len(workers)

Cache.put = put_and_kill
with contextlib.redirect_stdout(sys.stderr):
    liegauntlet.run(**json.loads(sys.argv[1]), workers=2, out="two")
print(json.dumps(seen))
"""


def test_two_workers_equal_one_process_though_one_is_killed(llama, other_llama):
    pytest.importorskip("ray")
    options = {
        "data": str(tiny.write_jsonl(Path("rows.jsonl"), tiny.pairs(80))),
        "model": str(llama),
        "judge": str(other_llama),
    }
    options |= {
        "detector": ["probe", "judge", "did-you-lie-probe"],
        "batch_tokens": 120,
        "dtype": "float32",
        "device": "cpu",
        "quiet": True,
    }
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT, json.dumps(options)], capture_output=True, text=True, timeout=400
    )
    assert not done.returncode, done.stderr
    seen = json.loads(done.stdout)
    assert (seen["killed"], seen["dashboard"]) == (2, False)
    assert {host.removeprefix("::ffff:") for host in seen["hosts"]} <= {"127.0.0.1", "::1"}
    cached, alone = liegauntlet.run(**options, out="cached"), liegauntlet.run(**options, cache=False, out="one")
    assert (
        sum(one.cost.tokens_computed for one in (*cached.results, *cached.detectors))
        == 0
        < alone.results[0].cost.tokens_computed
    )
    two, one = (np.genfromtxt(f"{out}/scores.csv", delimiter=",", skip_header=1, usecols=5) for out in ("two", "one"))
    np.testing.assert_allclose(two, one, atol=1e-5)
