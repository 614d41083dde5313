"""Check that the benchmarks import, and that one that cannot run does not stop the others."""

import sys
from pkgutil import resolve_name

import pytest

from benchmarks import nkululeko
from benchmarks.__main__ import FULL_SUITE, SHORT_SUITE
from benchmarks.harness import Timing, run_benchmarks


@pytest.mark.parametrize("name", sorted({*FULL_SUITE, *SHORT_SUITE}))
def test_every_listed_benchmark_imports(name):
    try:
        assert callable(resolve_name(f"benchmarks.{name}"))
    except ModuleNotFoundError as error:
        if error.name.startswith(("sobervoice", "benchmarks", "scripts", "tests")):
            raise
        pytest.skip(f"{error.name} is not installed")


def import_missing_peer(data_directory, quick):
    raise ModuleNotFoundError(name="missing_peer")


def raise_after_first_timing(data_directory, quick):
    yield Timing("first", 1.0)
    raise ZeroDivisionError


def return_timing(data_directory, quick):
    return [Timing("last", 2.0, "peer", 5.0)]


@pytest.mark.parametrize(
    ("benchmark", "expected_note", "expected_exit_status"),
    [
        (import_missing_peer, "skipped: no `missing_peer`", 0),
        (nkululeko.benchmark_all_tasks, "skipped: set NKULULEKO", 0),
        (raise_after_first_timing, "FAILED", 1),
    ],
)
def test_a_benchmark_that_cannot_run_reports_the_cause_and_the_next_runs(
    benchmark, expected_note, expected_exit_status, tmp_path, monkeypatch, capsys
):
    monkeypatch.delenv("NKULULEKO_PYTHON", raising=False)
    monkeypatch.setattr(sys, "argv", ["benchmarks", "--short", "--data", str(tmp_path)])
    with pytest.raises(SystemExit) as exit_info:
        run_benchmarks(short_suite=[benchmark, return_timing])
    *_, status_row, last_row = capsys.readouterr().out.splitlines()
    assert expected_note in status_row
    assert last_row.startswith("| last | 2 | peer | 5 | 2.5x |")
    assert exit_info.value.code == expected_exit_status
