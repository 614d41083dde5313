"""A cache for report figures, whose rendering dominates the run time of a small study."""

from unittest import mock

from sobervoice.evaluation.report import files
from sobervoice.evaluation.report.figure import render_figure

_contents_by_name = {}


def _render_figure_once(figure):
    if figure.name not in _contents_by_name:
        _contents_by_name[figure.name] = render_figure(figure)
    return _contents_by_name[figure.name]


def reuse_figures():
    """Return a decorator or context manager under which each figure name is rendered once per process.

    Use it only where no assertion depends on the content of a figure.
    """
    return mock.patch.object(files, "render_figure", _render_figure_once)
