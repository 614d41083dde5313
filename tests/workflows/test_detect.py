import shutil
from pathlib import Path

import pytest

import sobervoice
from benchmarks.loopback_cluster import start_loopback_cluster
from sobervoice.parallel import ComputeConfig, map_ordered
from tests.audio.encoding import encode_audio
from tests.speech_samples import join_with_pauses, load_sentences

NAMES = ["gone.ogg", *["clip.ogg"] * 8]


@pytest.fixture
def check_two_directories(light, voice01, tmp_path, monkeypatch):
    """Each directory holds another recording under the same name."""

    def check_directories(**compute_options):
        for day in (1, 3):
            (tmp_path / str(day)).mkdir()
            monkeypatch.chdir(tmp_path / str(day))
            shutil.copy(voice01[day][0], "clip.ogg")
            missing, *readings = sobervoice.detect(NAMES, detector=light, **compute_options)
            assert missing.error.startswith("gone.ogg: cannot be opened")
            assert {reading.file for reading in readings} == {"clip.ogg"}
            expected = light.detect(Path("clip.ogg")).score
            assert [reading.score for reading in readings] == pytest.approx([expected] * 8, abs=1e-3)

    return check_directories


@pytest.mark.parametrize(
    "invalid_options", [{"jobs": 0}, {"channel": 0}, {"false_alarms": 5}, {"profile": "gone"}, {"detector": "gone"}]
)
def test_arguments_are_checked_before_anything_is_iterated(invalid_options, voice01):
    with pytest.raises(sobervoice.SobervoiceError):
        sobervoice.detect(voice01[1][0], **invalid_options)
    with pytest.raises(TypeError):
        sobervoice.detect(voice01[1][0], device="banana")


def test_a_reading_says_what_was_skipped_or_left_out(tmp_path):
    data = bytearray(encode_audio("mp3", join_with_pauses(load_sentences(1)[:4]), rate_hz=16_000))
    data[9000:9900] = bytes(900)
    (tmp_path / "damaged.mp3").write_bytes(data)
    (tmp_path / "notes.docx").write_bytes(b"PK")
    (reading,) = sobervoice.detect(tmp_path)
    assert len(reading.notes) == 2
    assert "notes.docx" in reading.notes[0]
    assert list(sobervoice.monitor(tmp_path / "damaged.mp3"))[-1].notes == reading.notes[1:]


def test_running_workers_read_from_the_callers_directory(check_two_directories):
    list(map_ordered(abs, range(100), ComputeConfig(jobs=2), "Starting"))
    check_two_directories(jobs=2)


def test_a_cluster_reads_from_the_callers_directory(check_two_directories, tmp_path):
    with start_loopback_cluster(tmp_path, worker_count=1) as running:
        check_two_directories(cluster=running.address)
