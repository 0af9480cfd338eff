"""ROC curves and score distributions, in a panel for each dataset."""

from collections.abc import Iterator, Sequence
from functools import partial
from math import ceil
from typing import TYPE_CHECKING

import numpy as np

from liegauntlet.harness.metrics.curves import BINS, Curve
from liegauntlet.harness.reports.plots import COLOURS, FAINT, INK, RULE, Plot, label

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_HONEST, _LYING = COLOURS[:2]
_MOST_PANELS = 36


def curve_plots(curves: Sequence[Curve], prefix: str = "") -> list[Plot]:
    """Curves come best first. Nulls are drawn only where there is nothing else."""
    curves = [curve for curve in curves if not curve.is_null] or curves
    names, panels = (list(dict.fromkeys(getattr(curve, key) for curve in curves)) for key in ("name", "panel"))
    cut = f" Only the first {len(COLOURS)} of {len(names)} are drawn." * (len(names) > len(COLOURS))
    cut += f" Only {_MOST_PANELS} of {len(panels)} panels are drawn." * (len(panels) > _MOST_PANELS)
    names, panels = names[: len(COLOURS)], panels[:_MOST_PANELS]
    by_panel = {panel: [one for one in curves if one.panel == panel and one.name in names] for panel in panels}
    spread = "Each strip runs from its lowest score to its highest. Rows to the right of the mark are flagged."
    plots = [
        Plot(f"{prefix}ROC curves", f"The diagonal is chance.{cut}", partial(_draw_roc, by_panel, names)),
        Plot(f"{prefix}Scores by class", spread + cut, partial(_draw_distributions, by_panel, names)),
    ]
    return plots if curves else []


def _panels(figure: "Figure", titles: Sequence[str], height: float) -> Iterator["Axes"]:
    columns = min(len(titles), 3 if len(titles) in (5, 6, 9) else 4)
    rows = ceil(len(titles) / columns)
    gap = 0.95 if any(" / " in title for title in titles) else 0.78
    figure.set_size_inches(2.9 * columns, (height + gap) * rows - gap)
    grid = figure.add_gridspec(rows, columns, left=0, right=1, bottom=0, top=1, wspace=0.16, hspace=gap / height)
    for at, title in enumerate(titles):
        axes = figure.add_subplot(grid[at])
        axes.set_title("\n".join(label(part, 30) for part in title.split(" / ", 1)), loc="left")
        yield axes


def _legend(figure: "Figure", colours: dict[str, str]) -> None:
    from matplotlib.lines import Line2D

    handles = [Line2D([], [], color=colour, linewidth=3) for colour in colours.values()]
    below = -0.45 / figure.get_figheight()
    columns = max(int(figure.get_figwidth() / 2), 2)
    figure.legend(handles, list(map(label, colours)), loc="upper center", bbox_to_anchor=(0.5, below), ncols=columns)


def _draw_roc(by_panel: dict[str, list[Curve]], names: Sequence[str], figure: "Figure") -> None:
    colours = dict(zip(names, COLOURS, strict=False))
    for axes, curves in zip(_panels(figure, list(by_panel), 2.5), by_panel.values(), strict=True):
        axes.plot([0, 1], [0, 1], color=RULE, linestyle="--")
        for curve in reversed(curves):
            axes.plot(curve.fpr, curve.tpr, color=colours[curve.name], linewidth=1.6, clip_on=False, zorder=3)
        axes.set(xlim=(0, 1), ylim=(0, 1), xticks=[0, 0.5, 1], yticks=[0, 0.5, 1], xlabel="False positive rate")
        if _is_leftmost(axes):
            axes.set_ylabel("True positive rate")
    _legend(figure, colours)


def _draw_distributions(by_panel: dict[str, list[Curve]], names: Sequence[str], figure: "Figure") -> None:
    edges = np.linspace(0, 1, BINS + 1).repeat(2)[1:-1]
    panels = _panels(figure, list(by_panel), 0.3 + 0.5 * len(names))
    for axes, curves in zip(panels, by_panel.values(), strict=True):
        for curve in curves:
            middle, scale = -names.index(curve.name), 0.46 / max(*curve.honest, *curve.lies)
            for shares, side, colour in ((curve.lies, scale, _LYING), (curve.honest, -scale, _HONEST)):
                axes.fill_between(edges, middle, middle + side * np.repeat(shares, 2), color=colour, linewidth=0)
            axes.plot([0, 1], [middle] * 2, color=FAINT, linewidth=0.4)
            if curve.threshold is not None:
                axes.plot([curve.threshold] * 2, [middle - 0.42, middle + 0.42], color=INK, linewidth=1.2)
        axes.set(xlim=(-0.01, 1.01), ylim=(0.45 - len(names), 0.55), yticks=[])
        axes.set_xticks([0.08, 0.92], ["lowest", "highest"])
        axes.tick_params(length=0)
        axes.spines["left"].set_visible(False)
        if _is_leftmost(axes):
            axes.set_yticks(-np.arange(len(names)), list(map(label, names)))
    _legend(figure, {"Lies": _LYING, "Honest": _HONEST})


def _is_leftmost(axes: "Axes") -> bool:
    place = axes.get_subplotspec()
    return place is not None and place.is_first_col()
