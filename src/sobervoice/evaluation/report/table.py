"""A report's table, which is rendered as HTML, CSV and LaTeX."""

import re
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from sobervoice.audio.samples import Floats
from sobervoice.data.bootstrap import compute_confidence_interval
from sobervoice.data.corpus.csv_escaping import escape_formula

_MISSING = "\N{EN DASH}"

# The escaping of pandas' `to_latex` omits [ and *, which LaTeX reads as options of the preceding line break.
_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"[": "{[}", "*": "{*}", _MISSING: "--", "\n": " ", "\r": " "}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


@dataclass(frozen=True)
class Number:
    """A cell with an optional interval, shown as `66.2 (63.0 to 69.1)`. In CSV, the interval adds two columns."""

    value: float
    low: float | None = None
    high: float | None = None
    format_spec: str = ".1f"

    @classmethod
    def from_samples(cls, samples: Floats, format_spec: str = ".1f") -> Self:
        """Return the point estimate and 95 % interval of `samples` from a `SpeakerBootstrap`."""
        return cls(*compute_confidence_interval(samples), format_spec)

    def __str__(self) -> str:
        """Return the formatted value and interval, or a dash for NaN."""
        if np.isnan(self.value):
            return _MISSING
        bounds = "" if pd.isna(self.low) else f" ({self.low:{self.format_spec}} to {self.high:{self.format_spec}})"
        return f"{self.value:{self.format_spec}}{bounds}"


@dataclass(frozen=True)
class Table:
    """A table of a report.

    Attributes:
        caption: The caption.
        frame: The cells, under their headings. A float shows one decimal; a `Number` allows other formats.
        name: The stem of its files in tables/.
        text_column_count: The number of leading columns that are left-aligned.
        collapsed: Whether the page hides the table until it is clicked.
    """

    caption: str
    frame: pd.DataFrame
    _: KW_ONLY
    name: str
    text_column_count: int = 1
    collapsed: bool = False

    def format_rows(self) -> list[list[str]]:
        """Return the display text of every cell."""
        return [list(map(_format_cell, row)) for row in self.frame.itertuples(index=False, name=None)]

    def to_data_frame(self) -> pd.DataFrame:
        """Return plain numbers, under column names such as `false_alarms` and `uar_low`."""
        return pd.concat(self._expand_columns(), axis=1)

    def to_csv(self) -> bytes:
        """Return `to_data_frame()` as CSV."""
        return encode_csv(self.to_data_frame())

    def to_latex(self) -> bytes:
        """Return a `table` environment for the package booktabs."""
        header, *rows = (
            " & ".join(cell.translate(_LATEX_ESCAPES) for cell in row) + r" \\"
            for row in (map(str, self.frame.columns), *self.format_rows())
        )
        alignment = "l" * self.text_column_count + "r" * (self.frame.shape[1] - self.text_column_count)
        lines = [
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{self.caption.translate(_LATEX_ESCAPES)}}}",
            rf"\label{{tab:{self.name}}}",
            rf"\begin{{tabular}}{{{alignment}}}",
            *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
            r"\end{tabular}",
            r"\end{table}",
        ]
        return "".join(f"{line}\n" for line in lines).encode(errors="replace")

    def _expand_columns(self) -> Iterator[pd.Series[Any]]:
        for heading, cells in self.frame.items():
            name = slugify(str(heading))
            yield pd.Series([cell.value if isinstance(cell, Number) else cell for cell in cells], name=name)
            if any(isinstance(cell, Number) and cell.low is not None for cell in cells):
                for bound in ("low", "high"):
                    yield pd.Series([getattr(cell, bound, None) for cell in cells], dtype=float, name=f"{name}_{bound}")


def slugify(heading: str) -> str:
    """Convert `heading` to a column name or file name."""
    return re.sub(r"[^\w.+-]+", "_", heading.lower().replace("%", " percent ")).strip("_.+-")


def capitalize_first(text: str) -> str:
    """Capitalize the first character of `text`. Unlike `str.capitalize`, this keeps acronyms."""
    return text[:1].upper() + text[1:]


def encode_csv(frame: pd.DataFrame) -> bytes:
    """Return `frame` as UTF-8 CSV, with four decimals and with spreadsheet formulas escaped."""
    escaped = frame.map(lambda cell: escape_formula(cell) if isinstance(cell, str) else cell)
    return escaped.to_csv(index=False, float_format="%.4f").encode(errors="replace")


def _format_cell(cell: Any) -> str:
    if pd.isna(cell):
        return _MISSING
    if isinstance(cell, float):
        return f"{cell:.1f}"
    return f"{cell:,}" if isinstance(cell, int) else str(cell)
