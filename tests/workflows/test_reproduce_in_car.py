import threading
from collections import Counter

import distributed
import pytest

from benchmarks.loopback_cluster import start_loopback_cluster
from benchmarks.synthetic_alc import LAYOUTS, write_alc
from sobervoice.data.cabin.conditions import CONDITIONS
from sobervoice.workflows.reproduce_in_car import reproduce_in_car
from tests.figure_cache import reuse_figures
from tests.synthetic_music import write_tunes


def write_small_alc(root, layout="clarin", **options):
    return write_alc(root, layout, items=3, mean_duration_s=1.0, rate_hz=16_000, **options)


@pytest.mark.parametrize("layout", LAYOUTS)
@reuse_figures()
def test_every_alc_layout_runs_and_skipped_music_conditions_are_noted(tmp_path, layout):
    utterances = write_small_alc(tmp_path / "alc", layout)
    results = reproduce_in_car(tmp_path / "alc", tmp_path / "out", jobs=1)
    assert list(results.table["condition"]) == ["clean", "city", "highway", "cobble"] * 2
    test_counts = Counter(utterance.positive for utterance in utterances if utterance.split == "test")
    assert set(results.table["utterances"]) == {test_counts.total()}
    assert set(results.table["positives"]) == {test_counts[True]}
    notes = " ".join(results.notes)
    assert "cobble+music10" in notes
    assert "Not run: svm-noise-music" in notes


@pytest.fixture(scope="module")
def run_study(tmp_path_factory):
    """A function that runs the full study without a cache, with the given `jobs` or `cluster`."""
    directory = tmp_path_factory.mktemp("in-car")
    write_small_alc(directory / "alc", extras=False, enrol=False)
    music = write_tunes(directory / "music")

    def run(**compute_options):
        return reproduce_in_car(
            directory / "alc", tmp_path_factory.mktemp("out"), music=music, cache=False, **compute_options
        )

    return run


@pytest.fixture(scope="module")
def serial_results(run_study):
    return run_study(jobs=1)


def test_three_models_are_tested_in_sixteen_conditions(serial_results):
    assert list(serial_results.table["condition"]) == list(CONDITIONS) * 3
    html = (serial_results.folder / "report.html").read_text()
    for expected in ("Partitions", "Majority voting", "published on ALC", "A-weighted", "By sex", "By style"):
        assert expected in html
    figures = {path.stem for path in serial_results.folder.glob("figures/*.pdf")}
    assert {"snr", "uar-by-condition", "votes", "votes-by-condition"} <= figures


def assert_results_equal(results, expected):
    assert results.scores.equals(expected.scores)
    for name in ("results.csv", "report.html"):
        assert (results.folder / name).read_bytes() == (expected.folder / name).read_bytes()


def test_results_do_not_depend_on_jobs(run_study, serial_results):
    assert_results_equal(run_study(jobs=2), serial_results)


def test_a_cluster_that_loses_a_worker_gives_the_same_results(run_study, serial_results, tmp_path):
    with (
        start_loopback_cluster(tmp_path) as cluster,
        distributed.Client(cluster.address, set_as_default=False) as client,
    ):
        finished = threading.Event()

        def kill_worker_when_both_are_busy():
            while not finished.wait(0.05):
                if all(client.processing().values()) and all(client.has_what().values()):
                    cluster.workers[0].kill()
                    return

        kill_thread = threading.Thread(target=kill_worker_when_both_are_busy)
        kill_thread.start()
        try:
            results = run_study(jobs=1, cluster=cluster.address)
        finally:
            finished.set()
            kill_thread.join()
        assert len(client.nthreads()) == 1
    assert_results_equal(results, serial_results)
