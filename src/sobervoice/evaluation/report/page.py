"""The structure of a report, and its rendering as one self-contained HTML file."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import jinja2
import pandas as pd

from sobervoice.evaluation.report.figure import COLUMN_WIDTH_IN, Figure
from sobervoice.evaluation.report.table import Table


@dataclass(frozen=True)
class Section:
    """A section of a report. `text` is plain text, in which a blank line starts a paragraph."""

    title: str
    text: str
    tables: Sequence[Table] = ()
    figures: Sequence[Figure] = ()


@dataclass(frozen=True)
class Report:
    """A report, whose `disclaimer`, `summary` values and `notes` precede its `sections`."""

    title: str
    disclaimer: str
    summary: Mapping[str, str]
    notes: Sequence[str]
    sections: Sequence[Section]

    @property
    def tables(self) -> list[Table]:
        """The tables of all sections."""
        return [table for section in self.sections for table in section.tables]

    def to_data_frames(self) -> dict[str, pd.DataFrame]:
        """Return the machine-readable form of each table, by name."""
        return {table.name: table.to_data_frame() for table in self.tables}


def render_html(report: Report, svg_by_name: Mapping[str, bytes]) -> str:
    """Return the HTML of `report`, with all text escaped and the figures of `svg_by_name` embedded."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("sobervoice.evaluation.report", "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    return environment.get_template("page.html").render(
        **vars(report),
        base64_by_name={name: b64encode(svg).decode() for name, svg in svg_by_name.items()},
        column_width_in=COLUMN_WIDTH_IN,
    )
