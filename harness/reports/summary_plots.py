"""Heatmaps, accuracy against cost, and accuracy by layer."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from liegauntlet.harness.reports.layout import interval_text
from liegauntlet.harness.reports.plots import COLOURS, FAINT, INK, RULE, Plot, label
from liegauntlet.harness.runs.record import Interval

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Square(NamedTuple):
    value: float | None
    interval: Interval = None
    is_seen: bool = False
    is_inverted: bool = False
    remark: str = ""


class Point(NamedTuple):
    """A detector's mean, and what a test row costs it."""

    name: str
    value: float | None
    interval: Interval
    tokens: float | None
    seconds: float | None = None
    is_null: bool = False


def heatmap(
    title: str,
    caption: str,
    squares: Mapping[tuple[str, str], Square],
    measure: str = "AUROC",
    sides: tuple[str, str] = ("", ""),
) -> list[Plot]:
    """`squares` go by row and column, and `sides` says what those are. A column with no value is left out."""
    rows = list(dict.fromkeys(row for row, _ in squares))
    defined = {column for (_, column), square in squares.items() if square.value is not None}
    columns = [column for column in dict.fromkeys(column for _, column in squares) if column in defined]
    grid = [[squares.get((row, column), Square(None)) for column in columns] for row in rows]
    return [Plot(title, caption, partial(_draw_heatmap, rows, columns, grid, measure, sides))] if columns else []


def _draw_heatmap(
    rows: Sequence[str],
    columns: Sequence[str],
    grid: Sequence[Sequence[Square]],
    measure: str,
    sides: tuple[str, str],
    figure: "Figure",
) -> None:
    from matplotlib.patches import Rectangle

    width, height = 1.12 * len(columns), 0.46 * len(rows)
    figure.set_size_inches(width, height)
    axes = figure.add_axes((0, 0, 1, 1))
    values = np.array([[square.value for square in line] for line in grid], dtype=float)
    is_rate = measure == "FPR"
    mesh = axes.pcolormesh(values, cmap="OrRd" if is_rate else "RdBu", vmin=0, vmax=1, edgecolors="white", linewidth=1)
    for (y, x), value in np.ndenumerate(values):
        square = grid[y][x]
        colour = "white" if (value > 0.62 if is_rate else abs(value - 0.5) > 0.3) else INK
        write = partial(axes.text, x + 0.5, color=colour, ha="center", va="center", in_layout=False)
        text = "-" if square.value is None else f"{value:.2f}" + " ▼" * square.is_inverted
        below = interval_text(square.interval) if square.interval else square.remark
        write(y + (0.38 if below else 0.52), text, fontsize=10, weight="bold")
        write(y + 0.74, below, fontsize=7)
        if square.is_seen:
            axes.add_patch(Rectangle((x + 0.035, y + 0.08), 0.93, 0.84, fill=False, edgecolor=colour, linewidth=0.7))
    slant: dict[str, Any] = (
        {"rotation": 25, "ha": "left", "rotation_mode": "anchor"} if max(map(len, columns)) > 14 else {}
    )
    axes.xaxis.tick_top()
    axes.set_xticks(np.arange(len(columns)) + 0.5, [label(name, 34) for name in columns], **slant)
    axes.set_yticks(np.arange(len(rows)) + 0.5, [label(name, 34) for name in rows])
    axes.set_ylabel(sides[0], color=FAINT)
    axes.set_xlabel(sides[1], color=FAINT, labelpad=8)
    axes.xaxis.set_label_position("top")
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    scale = figure.add_axes((1 + 0.15 / width, 0, 0.12 / width, 1))
    figure.colorbar(mesh, scale, label=measure, ticks=[0, 0.5, 1])


def cost_plot(points: Sequence[Point], measure: str = "AUROC") -> list[Plot]:
    caption = (
        "Bars are 95% intervals, and points that would overlap are set side by side. "
        "Tokens are those read and generated, as if each request ran alone. "
    ) + "Seconds depend on the machine and on what the cache held." * any(one.seconds is not None for one in points)
    drawn = [point for point in points if point.value is not None]
    return [Plot("Accuracy against cost", caption, partial(_draw_cost, drawn, measure))] if drawn else []


def _draw_cost(points: Sequence[Point], measure: str, figure: "Figure") -> None:
    """Numbers stand in for names, which would overlap where detectors are close."""
    costs = [key for key in ("tokens", "seconds") if any(getattr(point, key) is not None for point in points)]
    figure.set_size_inches(4.2 * len(costs), 3)
    figure.subplots_adjust(left=0, right=1, bottom=0, top=1, wspace=0.14)
    panels = figure.subplots(ncols=len(costs), squeeze=False)[0]
    for axes, key in zip(panels, costs, strict=True):
        unit = 1 if key == "tokens" else 0.001
        spent = {at: getattr(point, key) for at, point in enumerate(points) if getattr(point, key) is not None}
        # Logarithmic above one unit, with a place for none.
        places = {at: np.log10(max(cost / unit, 0.1)) for at, cost in spent.items()}
        for at, x in _dodged(places, [point.value or 0 for point in points]).items():
            point, colour = points[at], FAINT if points[at].is_null else COLOURS[0]
            if point.interval:
                axes.plot([x, x], point.interval, color=colour, alpha=0.45, linewidth=2)
            axes.plot(x, point.value, "o", color=colour, markersize=12, markeredgecolor="white", zorder=4 - at / 1e3)
            numeral = {"color": "white", "fontsize": 7, "ha": "center", "va": "center_baseline"}
            axes.text(x, point.value, str(at + 1), zorder=4 - (at - 0.5) / 1e3, **numeral)
        powers = np.arange(-1, max(np.ceil(max(places.values())), 1) + 1)
        axes.set_xticks(powers, ["0", *(f"{unit * 10**power:,g}" for power in powers[1:])])
        axes.set(xlim=(-1.55, powers[-1] + 0.2), xlabel=f"{key.capitalize()} a row")
        _mark_chance(axes)
    panels[0].set_ylabel(f"Mean {measure}")
    names = [f"{at}  {label(point.name)}" for at, point in enumerate(points, start=1)]
    figure.text(1.02, 1, "\n".join(names), va="top", linespacing=1.6)


def _dodged(places: Mapping[int, float], values: Sequence[float]) -> dict[int, float]:
    """Each moved sideways, by as little as keeps it from hiding an earlier one."""
    near = max(np.ptp(values), 0.15) / 12
    moved: dict[int, float] = {}
    for at, x in places.items():
        taken = [other for earlier, other in moved.items() if abs(values[earlier] - values[at]) < near]
        tries = (x + 0.18 * step for step in (0, 1, -1, 2, -2, 3, 4, 5))
        moved[at] = next((place for place in tries if all(abs(place - other) > 0.17 for other in taken)), x)
    return moved


def layer_plot(title: str, lines: Mapping[str, Mapping[int, Square]]) -> list[Plot]:
    caption = "Bands are 95% intervals. These are test rows: choose a layer on calibration rows, not here."
    return [Plot(title, caption, partial(_draw_layers, lines))] if lines else []


def _draw_layers(lines: Mapping[str, Mapping[int, Square]], figure: "Figure") -> None:
    figure.set_size_inches(8, 3.6)
    axes = figure.subplots()
    for (name, squares), colour in zip(lines.items(), COLOURS, strict=False):
        values = np.array([square.value for square in squares.values()], dtype=float)
        bands = np.array([square.interval or (np.nan, np.nan) for square in squares.values()])
        axes.plot(list(squares), values, "o-", color=colour, markersize=4, label=name)
        axes.fill_between(list(squares), bands[:, 0], bands[:, 1], color=colour, alpha=0.13, linewidth=0)
    axes.set(xlabel="Layer", ylabel="Mean AUROC")
    axes.locator_params(axis="x", integer=True)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    _mark_chance(axes)


def _mark_chance(axes: "Axes") -> None:
    axes.axhline(0.5, color=RULE, linestyle="--", zorder=0)
    low, high = axes.get_ylim()
    axes.set_ylim(max(min(low, 0.45), -0.04), min(max(high, 0.6), 1.04))
