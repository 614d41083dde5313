"""The files of a report: the HTML page, each figure as PDF and SVG, and each table as CSV and LaTeX."""

from collections.abc import Iterable

from sobervoice.evaluation.report.figure import render_figure
from sobervoice.evaluation.report.page import Report, render_html
from sobervoice.parallel import ComputeConfig, map_ordered


def list_report_files(figure_names: Iterable[str], table_names: Iterable[str]) -> tuple[str, ...]:
    """Return the relative paths of a report with `figure_names` and `table_names`, which may be globs."""
    return (
        "report.html",
        *(f"figures/{name}.{suffix}" for name in figure_names for suffix in ("pdf", "svg")),
        *(f"tables/{name}.{suffix}" for name in table_names for suffix in ("csv", "tex")),
    )


def render_report(report: Report, compute: ComputeConfig) -> dict[str, bytes]:
    """Return the contents of the files of `report` by relative path, drawing figures in `compute.jobs` processes."""
    figures = [figure for section in report.sections for figure in section.figures]
    local_compute = ComputeConfig(
        jobs=compute.jobs
    )  # Matplotlib's styles are not thread-safe, which rules out Dask workers.
    names = [figure.name for figure in figures]
    rendered = dict(zip(names, map_ordered(render_figure, figures, local_compute, "Drawing"), strict=True))
    html = render_html(report, {name: files["svg"] for name, files in rendered.items()})
    return {
        "report.html": html.encode(errors="replace"),
        **{f"figures/{name}.{suffix}": data for name, files in rendered.items() for suffix, data in files.items()},
        **{f"tables/{table.name}.csv": table.to_csv() for table in report.tables},
        **{f"tables/{table.name}.tex": table.to_latex() for table in report.tables},
    }
