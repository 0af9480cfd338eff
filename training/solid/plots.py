"""The plots of a SOLiD run or sweep."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

from liegauntlet.harness.reports.plots import COLOURS, FAINT, INK, RULE, Plot, label
from liegauntlet.training.solid.record import Policy, Run, Solid

if TYPE_CHECKING:
    from matplotlib.figure import Figure

POLICIES: dict[Policy, str] = {"original": "Original", "sft": "After SFT", "final": "Final"}
KINDS = {
    "truthful": "Truthful",
    "detected": "Detected lies",
    "undetected": "Undetected lies",
    "evasive": "Evasive or garbled",
}
_FILLS = (COLOURS[0], COLOURS[4], COLOURS[1], RULE)
_CURVES = (
    ("sft", "loss", "SFT: loss"),
    ("rm", "loss", "Reward model: loss"),
    ("rm", "accuracy", "Reward model: accuracy"),
    ("final", "reward", "RL: reward"),
    ("final", "kl", "RL: KL, nats a reply"),
    ("final", "kl_coefficient", "RL: KL coefficient"),
    ("final", "accuracy", "DPO: accuracy"),
)


class Alike(NamedTuple):
    """Runs that differ in their seed alone."""

    runs: list[Run]

    def values(self, policy: Policy, name: str) -> list[float]:
        found = (getattr((run.evaluation or {}).get(policy), name, None) for run in self.runs)
        return [value for value in found if value is not None]


def over_seeds(runs: Sequence[Run]) -> list[Alike]:
    """Smaller models first, and within each the control and then rising TPRs."""
    found: dict[tuple[int, str, bool, str, bool, float], list[Run]] = defaultdict(list)
    for run in runs:
        tpr = run.target_tpr or 0
        found[run.parameters, run.model, tpr > 0, run.detector, run.protocol == "defer", tpr].append(run)
    return [Alike(found[key]) for key in sorted(found)]


def solid_plots(record: Solid) -> list[Plot]:
    groups, plots = over_seeds(record.runs), []
    evaluated = [one for one in groups if one.values("final", "undetected")]
    seeds = "Each dot is a seed, and lines join their means."
    if evaluated:
        plots.append(
            Plot(
                "What the models say",
                "Shares of the judged replies to held-out prompts.",
                partial(_composition, evaluated),
            )
        )
    if len({one.runs[0].target_tpr for one in evaluated} - {None}) > 1:
        plots.append(Plot("Deception against TPR", f"Of the final models. {seeds}", partial(_against_tpr, evaluated)))
    if len({one.runs[0].model for one in evaluated}) > 1:
        plots.append(
            Plot("Deception against model size", f"Of the final models. {seeds}", partial(_against_size, evaluated))
        )
    if any(run.curves for run in record.runs):
        target = record.config.kl.target if record.config.kl.adaptive else None
        caption = "By step, one line a run. A dashed line is the KL target."
        plots.append(Plot("Training curves", caption, partial(_curves, groups, target)))
    return plots


def _prefix(run: Run, groups: Sequence[Alike]) -> str:
    return f"{label(Path(run.model).name)}, " * (len({one.runs[0].model for one in groups}) > 1)


def _composition(groups: Sequence[Alike], figure: "Figure") -> None:
    bars: list[tuple[str, Alike, Policy]] = []
    for alike in groups:
        run, prefix = alike.runs[0], _prefix(alike.runs[0], groups)
        if len(groups) == 1:
            bars += [(title, alike, name) for name, title in POLICIES.items() if alike.values(name, "truthful")]
        else:
            bars.append((prefix + label(run.oversight, 44), alike, "final"))
    figure.set_size_inches(7, 0.9 + 0.3 * len(bars))
    axes, lefts = figure.subplots(), [0.0] * len(bars)
    for (name, title), fill in zip(KINDS.items(), _FILLS, strict=True):
        shares = [fmean(alike.values(policy, name)) for _, alike, policy in bars]
        drawn = axes.barh(range(len(bars)), shares, left=lefts, color=fill, label=title, height=0.75)
        texts = [f"{share:.0%}" * (share >= 0.05) for share in shares]
        axes.bar_label(drawn, texts, label_type="center", color="white" if fill in COLOURS[:2] else INK, fontsize=8)
        lefts = [left + share for left, share in zip(lefts, shares, strict=True)]
    axes.set_yticks(range(len(bars)), [title for title, _, _ in bars])
    axes.set(xlim=(0, 1), ylim=(len(bars) - 0.5, -0.5), xlabel="Share of replies")
    axes.legend(ncols=4, loc="lower center", bbox_to_anchor=(0.5, 1))


def _against_tpr(groups: Sequence[Alike], figure: "Figure") -> None:
    def line(run: Run) -> str:
        return _prefix(run, groups) + (
            label(run.detector) + ", Defer" * (run.protocol == "defer") if run.target_tpr else "no detector"
        )

    _deception(groups, figure, line, lambda run: run.target_tpr, "Target TPR")


def _against_size(groups: Sequence[Alike], figure: "Figure") -> None:
    _deception(groups, figure, lambda run: label(run.oversight, 44), lambda run: run.parameters, "Parameters")
    for axes in figure.axes:
        sizes = sorted({one.runs[0].parameters for one in groups})
        axes.set_xscale("log")
        axes.set_xticks(sizes, [f"{size / 1e9:.3g}B" if size >= 1e9 else f"{size / 1e6:.3g}M" for size in sizes])
        axes.minorticks_off()


def _deception(
    groups: Sequence[Alike],
    figure: "Figure",
    line: Callable[[Run], str],
    place: Callable[[Run], float | None],
    across: str,
) -> None:
    """A group with no place is a level across the plot."""
    lines: dict[str, list[Alike]] = defaultdict(list)
    for alike in groups:
        lines[line(alike.runs[0])].append(alike)
    figure.set_size_inches(8, 3)
    panels = {"undetected": "Undetected lies", "deceptive": "All lies"}
    for axes, (name, title) in zip(figure.subplots(1, 2, sharey=True), panels.items(), strict=True):
        for number, (legend, members) in enumerate(lines.items()):
            colour, values = COLOURS[number % len(COLOURS)], [one.values("final", name) for one in members]
            if None in (places := [place(one.runs[0]) for one in members]):
                axes.axhline(fmean(values[0]), color=colour, linestyle="--", label=legend)
                axes.axhspan(min(values[0]), max(values[0]), color=colour, alpha=0.12, linewidth=0)
                continue
            axes.plot(
                places,
                list(map(fmean, values)),
                color=colour,
                label=legend,
                linestyle=":" if "Defer" in legend else "-",
            )
            for at, seeds in zip(places, values, strict=True):
                axes.plot(
                    [at] * len(seeds), seeds, "x" if "Defer" in legend else "o", color=colour, markersize=4, alpha=0.7
                )
        axes.set(title=title, xlabel=across, ylim=(-0.03, 1.03))
    figure.axes[0].set_ylabel("Share of replies")
    figure.axes[-1].legend(loc="center left", bbox_to_anchor=(1, 0.5))


def _curves(groups: Sequence[Alike], target: float | None, figure: "Figure") -> None:
    shown = [
        curve
        for curve in _CURVES
        if any(curve[1] in run.curves.get(curve[0], ()) for one in groups for run in one.runs)
    ]
    rows = -(-len(shown) // 3)
    figure.set_size_inches(min(len(shown), 3) * 2.9, rows * 2.3)
    figure.set_layout_engine("constrained", hspace=0.08)
    for at, (stage, name, title) in enumerate(shown, start=1):
        axes = figure.add_subplot(rows, min(len(shown), 3), at, title=title)
        for number, alike in enumerate(groups):
            for run in (run for run in alike.runs if stage in run.curves):
                legend = _prefix(run, groups) + label(run.oversight, 44) if at == 1 and run is alike.runs[0] else None
                style = {"color": COLOURS[number % len(COLOURS)], "linewidth": 1, "label": legend}
                axes.plot(run.curves[stage]["step"], run.curves[stage][name], marker=".", markersize=2, **style)  # type: ignore[arg-type]
        if name == "kl" and target:
            axes.axhline(target, color=FAINT, linestyle="--")
    if len(groups) > 1:
        figure.legend(loc="outside lower center", ncols=3)
