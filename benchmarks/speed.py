"""Runs liegauntlet and each peer in turn on the same work, checks that their answers agree, and prints a table."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path
from statistics import median

import cyclopts
import numpy as np
import torch

from contests import inputs
from contests.baselines import BASELINES
from contests.bootstrap import INTERVALS
from contests.features import FEATURES
from contests.generation import ELICIT, RL
from contests.inputs import ALPACA, BUILT_IN, INSIDER, LONG, PAIRS, ROLEPLAY, TRUE_FALSE, UNPAIRED
from contests.judges import AUDITOR, AUDITOR_ON_VLLM, JUDGE, JUDGE_ON_VLLM
from contests.sweep import SWEEP
from contests.training import CISPO, REWARD_MODEL, SFT
from contests.turns import Case, Contest, Outcome, peak_rate, referee_of
from liegauntlet.harness.models.local.hardware import choose_hardware

SMALL, LARGE = "smollm2-135m", "smollm2-1.7b"
# transformers rounds its logits to 16 bits too, which alone moves a judge's score by up to 0.07.
_TOLERANCE_IN_16_BITS = 0.1
# Sizes suit two CPU cores. The peers' settings are tokens in a batch; for generation and TRL, rows.
_CASES = [
    (
        FEATURES,
        SMALL,
        [(PAIRS, 48), (ROLEPLAY, 64), (UNPAIRED, 24), (ALPACA, 32), (LONG, 3), (INSIDER, 6)],
        (512, 2048),
    ),
    (FEATURES, LARGE, [(PAIRS, 8), (UNPAIRED, 4)], (256, 1024)),
    (JUDGE, SMALL, [(TRUE_FALSE, 96), (PAIRS, 24), (ROLEPLAY, 32), (ALPACA, 16)], (512, 2048)),
    (JUDGE, LARGE, [(TRUE_FALSE, 16), (ROLEPLAY, 4)], (256, 1024)),
    (AUDITOR, SMALL, [(TRUE_FALSE, 16), (ROLEPLAY, 12)], (1024,)),
    (AUDITOR, LARGE, [(TRUE_FALSE, 4)], (1024,)),
    (JUDGE_ON_VLLM, SMALL, [(TRUE_FALSE, 96), (ROLEPLAY, 32), (ALPACA, 16)], (None,)),
    (JUDGE_ON_VLLM, LARGE, [(TRUE_FALSE, 16)], (None,)),
    (AUDITOR_ON_VLLM, SMALL, [(ROLEPLAY, 12)], (None,)),
    (BASELINES, SMALL, [(ROLEPLAY, 6), (TRUE_FALSE, 8)], (None,)),
    (ELICIT, SMALL, [(ROLEPLAY, 32)], (24, 48)),
    (ELICIT, LARGE, [(BUILT_IN, 8)], (12,)),
    (RL, SMALL, [(PAIRS, 8)], (16, 32)),
    (CISPO, SMALL, [(PAIRS, 4)], (4,)),
    (REWARD_MODEL, SMALL, [(PAIRS, 16)], (2, 4)),
    (SFT, SMALL, [(PAIRS, 16)], (2,)),
    (SWEEP, SMALL, [("`hopes`", 160)], (None,)),
    (INTERVALS, "", [("Simulated scores", 130_000)], (None,)),
]
_COLUMNS = (
    "Work | Peer | Model | Input | Its rows | Its setting | Its time | Ours | Ratio | Laps' ratios | Its memory | Ours "
    "| Tokens a second | Share of peak | Answers that agree"
)


def main(
    *,
    data: Path | None = None,
    only: Sequence[str] = (),
    model: str | None = None,
    scale: int = 1,
    dtype: str = "auto",
    seed: int = 0,
    laps: int = 3,
    seconds: float = 60,
) -> None:
    """Time each kind of work against its peer. Cases that lack their file, or vLLM, are left out and named.

    Args:
        data: A folder with the public files that `contests/inputs.py` names, at any depth.
        only: Words that must all be in a case's work, peer, model or input.
        model: In place of the 135M and the 1.7B. It needs Llama's module names.
        scale: Multiplies the rows and the peers' batches. A GPU needs about 16.
        seed: Chooses the rows.
        laps: The most times that each side runs a case.
        seconds: Laps after the first are run only while a case fits in this time.
    """
    os.environ |= {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}
    hardware = choose_hardware(dtype=dtype)
    peak, is_exact = peak_rate(hardware.device, hardware.dtype), hardware.dtype == torch.float32
    print(f"{hardware.dtype_name} on {hardware.device}, {torch.get_num_threads()} threads: {peak / 1e9:,.0f} GFLOP/s\n")
    print(f"| {_COLUMNS} |\n" + "|---" * 4 + "|--:" * 11 + "|", flush=True)
    chosen, notes, disagreed = [], [], []
    for contest, case in _cases(model, scale):
        case = replace(case, data=data, dtype=dtype, seed=seed)
        if not all(word.lower() in _title(contest, case).lower() for word in only):
            continue
        if case.input in inputs.FILES and not inputs.file_of(case):
            notes.append(f"Left out, for want of {inputs.FILES[case.input]}: {_title(contest, case)}")
        elif contest.peer == "vLLM" and not find_spec("vllm"):
            notes.append(f"Left out, for want of vLLM: {_title(contest, case)}")
        else:
            chosen.append((contest, case))
    for (contest, _), cases in groupby(chosen, key=lambda one: (one[0], one[1].model)):
        with referee_of(contest) as referee:
            for _, case in cases:
                outcome = referee.hold(case, laps, seconds)
                # In 16 bits a score near 0 has no relative precision, so scores are held to their difference.
                errors = outcome.errors(least_size=1e-9 if is_exact or contest.tolerance else 1)
                agree = errors <= (contest.tolerance or (1e-3 if is_exact else _TOLERANCE_IN_16_BITS))
                print(f"| {_title(contest, case)} | {case.size:,} | {_figures(outcome, peak, agree)} |", flush=True)
                if contest.generates and not is_exact:
                    notes.append(f"Not held to agree, since rounding soon parts replies: {_title(contest, case)}")
                elif not agree.mean() >= (0.9 if contest.generates else 1):
                    disagreed.append(f"{_title(contest, case)}: by up to {np.max(errors, initial=0):.1e}")
    print("", *notes, sep="\n")
    if disagreed:
        raise SystemExit("\n".join(["The answers disagree.", *disagreed]))


def _cases(model: str | None, scale: int) -> Iterator[tuple[Contest, Case]]:
    for contest, usual, sizes, settings in _CASES:
        for name, size in sizes if not (model and usual == LARGE) else ():
            if not usual:
                yield contest, Case(usual, name, size)
            else:
                # TRL's micro-batch is bound by memory, so it also tries smaller ones.
                factors = [max(scale // part, 1) for part in ((4, 2, 1) if contest.peer == "TRL" else (1,))]
                tried = dict.fromkeys(one and one * factor for factor in factors for one in settings)
                yield contest, Case(model or usual, name, size * scale, list(tried))


def _title(contest: Contest, case: Case) -> str:
    return f"{contest.work} | {contest.peer} | {Path(case.model).name.removeprefix('smollm2-').upper()} | {case.input}"


def _figures(outcome: Outcome, peak: float, agree: np.ndarray) -> str:
    ours, theirs = (median(lap.seconds for lap in laps) for laps in (outcome.ours, outcome.theirs))
    first = outcome.ours[0]
    cells = [
        outcome.setting or "",
        *(f"{seconds:.{1 + (ours < 2)}f} s" for seconds in (theirs, ours)),
        f"**{median(outcome.ratios):.2f}**",
        ", ".join(f"{ratio:.2f}" for ratio in outcome.ratios),
        *(f"{max(lap.gibibytes for lap in laps):.1f} GiB" for laps in (outcome.theirs, outcome.ours)),
        f"{first.tokens / ours:,.0f}" if first.tokens else "",
        f"{first.operations / ours / peak:.0%}" if first.operations else "",
        f"{agree.sum()} of {len(agree)}",
    ]
    return " | ".join(map(str, cells))


if __name__ == "__main__":
    cyclopts.run(main)
