from datetime import datetime, time, timedelta

import openpyxl
import pytest

from sobervoice.data.corpus.read import read_corpus
from tests.data.corpus.manifests import build_manifest, get_values


@pytest.fixture
def time_parser(manifest_reader):
    def parse_times(cells, headings="time"):
        corpus = manifest_reader(build_manifest(*(f"0,{cell}" for cell in cells), headings=f"label,{headings}"))
        return get_values(corpus, "time"), corpus.notes

    return parse_times


@pytest.mark.parametrize(
    ("headings", "cells"),
    [
        ("time", ("2024-03-30T23:30+01:00", "2024-03-31T03:30+02:00")),
        ("time", ("23:30", "2:30")),
        ("time", ("23:30", "26:30")),
        ("time", ("23:30:00", "26:30:00")),
        ("time", ("23:30:00", "1 days 02:30:00")),
        ("time", ("11:30:00 PM", "1/1/1900 2:30:00 AM")),
        ("Timestamp", ("30.03.2024 23:30", "31.03.2024 02:30")),
        ("date,time", ("3/30/2024,11:30 PM", "3/31/2024,2:30 AM")),
        ("date,time", ("2024-03-30,23:30", "2024-03-30,26:30")),
        ("date,time", ("2024-03-30,23:30", "2024-03-30,1900-01-01 02:30:00")),
    ],
)
def test_times_across_midnight(time_parser, headings, cells):
    (first, second), _ = time_parser(cells, headings)
    assert (first.hour, first.minute, second - first) == (23, 30, timedelta(hours=3))


@pytest.mark.parametrize(
    "date", ["13-Feb-24", "13 February 2024", "Feb 13, 2024", "2024/02/13", "13.02.24", "13/02/2024", "2/13/24"]
)
def test_date_and_clock_formats(time_parser, date):
    clocks = [" 21:00", ", 21:00:00.0", " 9:00 PM", " 9:00pm", " 9 PM"]
    assert time_parser([f'"{date}{clock}"' for clock in clocks]) == ([datetime(2024, 2, 13, 21)] * len(clocks), ())


@pytest.mark.parametrize(
    ("cells", "expected"),
    [(["01/02/2024", "13/02/2024"], (2, 1)), (["01/02/2024", "02/13/2024"], (1, 2)), (["01.02.2024"], (2, 1))],
)
def test_one_date_order_holds_for_the_whole_column(time_parser, cells, expected):
    first = time_parser(cells)[0][0]
    assert (first.month, first.day) == expected


@pytest.mark.parametrize(
    "cells",
    [["01/02/2024 21:00"], ["13/02/2024", "02/13/2024"], ["March"], ["Monday"], ["Friday 21:00"], ["pre", "post"]],
)
def test_ambiguous_times_are_dropped_with_a_note(time_parser, cells):
    times, notes = time_parser(cells)
    assert times == [None] * len(cells)
    assert "ambiguous" in notes[0]


def test_numeric_times_are_kept(time_parser):
    assert time_parser(["-0.5", "0", "", "-9"], "Hour")[0] == [-0.5, 0, None, -9]


@pytest.mark.parametrize("number_format", ["h:mm", "[h]:mm:ss"])
def test_excel_times_past_midnight(manifest_directory, number_format):
    workbook = openpyxl.Workbook()
    workbook.active.append(["path", "speaker", "label", "date", "time", "end_s"])
    for clock in (time(23, 30), 25.5 / 24):
        workbook.active.append(["b/1.wav", "s", 0, datetime(2024, 3, 30), clock, clock])
    workbook.active["E3"].number_format = workbook.active["F3"].number_format = number_format
    workbook.save(manifest_directory / "times.xlsx")
    corpus = read_corpus(manifest_directory / "times.xlsx")
    assert get_values(corpus, "time") == [datetime(2024, 3, 30, 23, 30), datetime(2024, 3, 31, 1, 30)]
    assert get_values(corpus, "end_s") == [23.5 * 3600, 25.5 * 3600]
