"""Figure specifications, their shared style, and their rendering as SVG and PDF."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from io import BytesIO
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The text width and the column width of a two-column paper.
PAGE_WIDTH_IN = 7.0
COLUMN_WIDTH_IN = 3.45

GREY = "#6b7280"
REFERENCE_LINE_STYLE: dict[str, Any] = {"color": GREY, "linewidth": 0.8, "linestyle": ":"}

# The Okabe-Ito palette is safe for colour-blind readers, and the markers distinguish series in greyscale.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#8c6d31")
_MARKERS = "os^Dv<>P"
MAX_SERIES = len(_COLOURS)

_RC_PARAMS: dict[Any, Any] = {
    "font.size": 8,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "axes.titlesize": 8.5,
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.axisbelow": True,
    "axes.grid": True,
    "grid.color": "#e5e7eb",
    "grid.linewidth": 0.6,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "lines.linewidth": 1.3,
    "lines.markersize": 3.5,
    "legend.frameon": False,
    "legend.fontsize": 7.5,
    "legend.columnspacing": 1.2,
    "legend.handlelength": 1.6,
    "text.parse_math": False,  # A user's label may contain dollar signs.
    "svg.fonttype": "none",
    "svg.hashsalt": "sobervoice",
    "pdf.fonttype": 42,  # Publishers reject Type 3 fonts.
}
_LEGEND_ROW_HEIGHT_IN = 0.2
_CHARACTER_WIDTH_IN = 0.064
_DATE_KEY_BY_SUFFIX = {"svg": "Date", "pdf": "CreationDate"}  # Without a date, the output is reproducible.


@dataclass(frozen=True)
class Figure:
    """The specification of a figure. Margins are explicit, because automatic layout draws everything twice more.

    Attributes:
        name: The stem of its files in figures/.
        caption: The caption in the report.
        draw: A picklable function of one Matplotlib `Axes` per panel. The first panel's labels form the legend.
        size_in: The width and height in inches, without the legend.
        grid_shape: The numbers of panel rows and columns.
        left_margin_in: The left margin in inches.
        bottom_margin_in: The bottom margin in inches.
        spacing: The gaps between columns and between rows, relative to the panel size.
    """

    name: str
    caption: str
    draw: Callable[..., None]
    size_in: tuple[float, float] = (COLUMN_WIDTH_IN, 2.6)
    grid_shape: tuple[int, int] = (1, 1)
    left_margin_in: float = 0.55
    bottom_margin_in: float = 0.42
    spacing: tuple[float, float] = (0.12, 0.3)


def get_series_colour(index: int) -> str:
    """Return the colour of the series at `index`."""
    return _COLOURS[index % MAX_SERIES]


def get_series_style(index: int) -> dict[str, Any]:
    """Return the `color` and `marker` keywords of the series at `index`."""
    return {"color": get_series_colour(index), "marker": _MARKERS[index % MAX_SERIES]}


def estimate_label_width_in(labels: list[str]) -> float:
    """Return the width in inches to reserve for the longest of `labels`."""
    return min(3.5, 0.2 + _CHARACTER_WIDTH_IN * max(map(len, labels)))


def format_uar_axis(axes: Axes, label: str = "UAR (%)") -> None:
    """Set the y `label` of `axes`, and draw the chance level."""
    axes.axhline(50, **REFERENCE_LINE_STYLE)
    axes.set_ylabel(label)


def render_figure(figure: Figure) -> dict[str, bytes]:
    """Draw `figure`, and return the contents of its files by suffix."""
    import matplotlib.figure
    import matplotlib.style

    with matplotlib.style.context(_RC_PARAMS, after_reset=True), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The SVG keeps text, for which a browser has fonts.
        canvas = matplotlib.figure.Figure()
        panels = list(canvas.subplots(*figure.grid_shape, squeeze=False).flat)
        figure.draw(*panels)
        width_in, height_in = figure.size_in
        handles, labels = panels[0].get_legend_handles_labels()
        if labels:
            column_count = max(1, int(width_in / (estimate_label_width_in(labels) + 0.15)))
            canvas.legend(handles, labels, loc="upper center", ncols=column_count, borderaxespad=0)
            height_in += _LEGEND_ROW_HEIGHT_IN * math.ceil(len(labels) / column_count)
        canvas.set_size_inches(width_in, height_in)
        top_in = figure.size_in[1] - (0.25 if panels[0].get_title() else 0.1)
        canvas.subplots_adjust(
            left=figure.left_margin_in / width_in,
            bottom=figure.bottom_margin_in / height_in,
            right=1 - 0.14 / width_in,
            top=top_in / height_in,
            wspace=figure.spacing[0],
            hspace=figure.spacing[1],
        )
        contents = {}
        for suffix, date_key in _DATE_KEY_BY_SUFFIX.items():
            buffer = BytesIO()
            canvas.savefig(buffer, format=suffix, metadata={date_key: None})
            contents[suffix] = buffer.getvalue()
        return contents
