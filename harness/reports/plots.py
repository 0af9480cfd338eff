"""A plot is drawn when a page or a file asks for it, so that matplotlib is imported only then."""

import io
import re
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from liegauntlet.harness.progress import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PlotFormat = Literal["pdf", "svg", "png"]
INK, FAINT, RULE = "#1d2433", "#6b7485", "#d9dde5"
# Distinct with the common kinds of colour blindness.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#332288", "#882255")
_STYLE = {
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": FAINT,
    "text.color": INK,
    "axes.labelcolor": INK,
    "xtick.color": FAINT,
    "ytick.color": FAINT,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "legend.frameon": False,
    # Names are users' text, in which $ is a dollar.
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "liegauntlet",
    # Conferences refuse the default, type 3.
    "pdf.fonttype": 42,
}
_UNDATED = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": None}


class Plot(NamedTuple):
    title: str
    caption: str
    draw: Callable[["Figure"], None]

    def image(self, form: PlotFormat) -> bytes:
        from matplotlib import style
        from matplotlib.figure import Figure

        with style.context(["default", _STYLE]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            self.draw(figure := Figure())
            figure.savefig(file := io.BytesIO(), format=form, dpi=200, bbox_inches="tight", metadata=_UNDATED[form])
        return file.getvalue()


def save_plots(plots: Sequence[Plot], folder: Path, form: PlotFormat) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    stems = (re.sub(r"[\W_]+", "-", plot.title.lower())[:60].strip("-") for plot in plots)
    paths = [folder / f"{number}-{stem}.{form}" for number, stem in enumerate(stems, start=1)]
    for plot, path in zip(plots, paths, strict=True):
        path.write_bytes(plot.image(form))
    return paths


def label(text: str, width: int = 26) -> str:
    """On one line, and without its middle if it is too long."""
    text = printable(text).replace("\n", " ")
    return text if len(text) <= width else f"{text[: width // 2]}…{text[1 - width // 2 :]}"
