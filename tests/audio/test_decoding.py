"""Test files as users bring them: concatenated, damaged, unfinished, piped, and with unusual names."""

import os
import sys
import threading
from functools import cache
from io import BytesIO, StringIO

import numpy as np
import pytest

from sobervoice.audio.discovery import scan_audio_directory
from sobervoice.audio.loading import buffer_if_pipe, load_audio, read_duration_s
from sobervoice.errors import AudioError
from tests.audio.encoding import (
    CODECS,
    encode_audio,
    encode_with_libsndfile,
    estimate_sweep_time_s,
    generate_sweep,
    set_wav_data_size,
)

requires_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs pipes, links and names of any bytes")


@cache
def encode_sweep(container):
    """Return a sweep of 4 s, in pages and clusters so short that damage costs little."""
    options = {"ogg": {"page_duration": "200000"}, "webm": {"cluster_time_limit": "300"}}.get(container)
    return encode_audio(container, generate_sweep(48_000), options=options)


def load_with_notes(data, **options):
    notes = []
    return load_audio(BytesIO(data), notes=notes, **options), notes


def zero_bytes(data, share=1 / 3):
    offset = int(len(data) * share)
    return data[:offset] + bytes(1500) + data[offset + 1500 :]


@pytest.fixture
def without_pyav(monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)


@pytest.mark.parametrize("container", CODECS)
def test_concatenated_files_are_read_through_a_change_of_rate_and_layout(tmp_path, container):
    rate_hz = 24_000 if CODECS[container] == "libopus" else 32_000
    stereo = np.stack([np.zeros(2 * rate_hz), generate_sweep(rate_hz, 2)])
    path = tmp_path / "concatenated"
    path.write_bytes(encode_sweep(container) + encode_audio(container, stereo, rate_hz=rate_hz))
    samples, notes = load_with_notes(path.read_bytes())
    assert (len(samples) / 16_000, notes) == (pytest.approx(6, abs=0.15), [])
    assert read_duration_s(path) == pytest.approx(len(samples) / 16_000, abs=0.06)
    assert estimate_sweep_time_s(samples[-16_000:-8000]) == pytest.approx(1.25, abs=0.1)
    assert estimate_sweep_time_s(load_audio(path, start_s=5, end_s=5.5)) == pytest.approx(1.25, abs=0.1)


@pytest.mark.parametrize("container", ["adts", "flac", "flv", "mp3", "mp4", "mpegts", "ogg", "webm"])
def test_damage_is_skipped_with_a_note_and_shifts_no_span(container):
    data = zero_bytes(encode_sweep(container))
    samples, notes = load_with_notes(data)
    assert 3.4 < len(samples) / 16_000 < 4.1
    assert len(notes) == 1
    assert "damaged" in notes[0] or "lacks" in notes[0]
    span, notes = load_with_notes(data, start_s=3, end_s=3.5)
    assert (estimate_sweep_time_s(span), notes) == (pytest.approx(3.25, abs=0.2 if container == "adts" else 0.1), [])


def test_damaged_flac_blocks_become_silence_without_pyav(without_pyav):
    data = encode_with_libsndfile("FLAC")
    expected, _ = load_with_notes(data)
    samples, notes = load_with_notes(zero_bytes(zero_bytes(data, 0.2), 0.7))
    is_changed = samples != expected
    assert 0 < is_changed.mean() < 0.3
    assert not samples[is_changed].any()
    assert "in 2 places" in notes[0]
    start_s = (is_changed.argmax() + 160) // 160 / 100
    span, notes = load_with_notes(zero_bytes(data, 0.2), start_s=start_s, end_s=2)
    np.testing.assert_array_equal(span, samples[round(start_s * 16_000) : 32_000])
    assert "silence" in notes[0]


@pytest.mark.parametrize("container", ["webm", "mp4", "flv", "mpegts"])
def test_gap_in_timestamps_becomes_silence(container):
    data = encode_audio(container, generate_sweep(48_000), dropped_s=(1, 2))
    samples, notes = load_with_notes(data)
    assert len(samples) / 16_000 == pytest.approx(4, abs=0.06)
    assert not samples[18_000:31_000].any()
    assert "at 1.0 s; silence" in notes[0]
    assert estimate_sweep_time_s(load_with_notes(data, start_s=3, end_s=3.5)[0]) == pytest.approx(3.25, abs=0.04)


@pytest.mark.parametrize("default_index", [0, 1])
def test_default_track_is_read(default_index):
    tracks = [generate_sweep(48_000, 1) * (index == default_index) for index in (0, 1)]
    assert load_with_notes(encode_audio("mp4", *tracks, default=default_index))[0].std() > 0.2


@pytest.mark.parametrize("container", ["wav", "flac"])
def test_truncated_recording_has_a_note_and_no_later_span(tmp_path, container):
    data = encode_sweep(container)
    (path := tmp_path / "truncated").write_bytes(data[: len(data) // 2])
    samples, notes = load_with_notes(path.read_bytes())
    assert "breaks off" in notes[0]
    assert read_duration_s(path) == pytest.approx(len(samples) / 16_000, abs=0.01)
    for start_s in (1, 3):
        with pytest.raises(AudioError, match="no span"):
            load_audio(path, start_s=start_s, end_s=3.5)


@pytest.mark.parametrize("subtype", ["PCM_16", "FLOAT", "IMA_ADPCM"])
@pytest.mark.parametrize("declared_size", [0, 2048, 2**32 - 1])
def test_wrong_length_in_wav_header_is_ignored_without_pyav(without_pyav, subtype, declared_size):
    data = encode_with_libsndfile("WAV", subtype)
    np.testing.assert_array_equal(
        load_audio(BytesIO(set_wav_data_size(data, declared_size))), load_audio(BytesIO(data))
    )


@pytest.mark.parametrize("trailer", [b"LIST\x20\0\0\0" + b"x" * 32, b"TAG" + b"x" * 125, bytes(300)], ids=len)
def test_tags_and_padding_after_a_wav_are_not_audio(trailer):
    data = encode_with_libsndfile("WAV")
    np.testing.assert_array_equal(load_audio(BytesIO(data + trailer)), load_audio(BytesIO(data)))


@pytest.mark.parametrize("container", ["wav", "mp3", "mp4"])
def test_span_past_the_end_is_refused_beyond_the_tolerance(container):
    data = encode_sweep(container)
    assert len(load_audio(BytesIO(data), start_s=3, end_s=4.01)) == pytest.approx(16_000, abs=200)
    assert len(load_audio(BytesIO(data), start_s=3, end_s=9, past_end_ok=True)) == pytest.approx(16_000, abs=400)
    for span in ({"start_s": 40}, {"start_s": 40, "end_s": 43}, {"end_s": 5}):
        with pytest.raises(AudioError, match=r"lasts 4\.0\d s, so it has no span"):
            load_audio(BytesIO(data), **span)


@pytest.mark.parametrize(("start_s", "end_s"), [(-1, 2), (2, 1), (float("nan"), None)])
def test_invalid_span_is_refused(start_s, end_s):
    with pytest.raises(AudioError, match=f"start_s={start_s} must be .* at most end_s={end_s}"):
        load_audio(np.zeros(64_000), 16_000, start_s=start_s, end_s=end_s)


def test_unfinished_and_headerless_files_name_their_cause():
    with pytest.raises(AudioError, match="never finished"):
        load_with_notes(encode_sweep("mp4")[:20_000])
    with pytest.raises(AudioError, match="raw PCM"):
        load_with_notes(encode_with_libsndfile("WAV")[44:])


def test_playlist_opens_no_other_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other.wav").write_bytes(encode_sweep("wav"))
    with pytest.raises(AudioError, match="not audio"):
        load_with_notes(b"ffconcat version 1.0\nfile other.wav\n")


@pytest.mark.parametrize("encoding", ["WAV", "FLAC", "OGG VORBIS", "OGG OPUS", "MP3"])
def test_common_formats_need_no_pyav_even_when_concatenated(without_pyav, encoding):
    samples, notes = load_with_notes(encode_with_libsndfile(*encoding.split()) * 2)
    assert (len(samples), notes) == (8 * 16_000, [])
    assert estimate_sweep_time_s(samples[-16_000:-8000]) == pytest.approx(3.25, abs=0.03)


def test_what_needs_pyav_gives_the_install_command(request):
    m4a, damaged_mp3 = encode_sweep("mp4"), zero_bytes(encode_sweep("mp3"))
    request.getfixturevalue("without_pyav")
    with pytest.raises(AudioError, match="pip install"):
        load_with_notes(m4a)
    _, notes = load_with_notes(damaged_mp3)
    assert "pip install" in notes[0]


def test_list_is_audio_and_other_objects_are_refused():
    np.testing.assert_array_equal(load_audio([0.0, 0.5, -0.5], 16_000), [0, 0.5, -0.5])
    for invalid_audio in (None, b"RIFF", ["a.wav"], [[0.1], [0.1, 0.2]], 3, StringIO()):
        with pytest.raises(AudioError, match=r"not audio|reading bytes"):
            load_audio(invalid_audio, 16_000)


@requires_linux
@pytest.mark.parametrize("container", ["wav", "mp4"])
@pytest.mark.parametrize("prepare", [lambda pipe: pipe, buffer_if_pipe])
def test_named_pipe_is_read(tmp_path, container, prepare):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[encode_sweep(container)], daemon=True).start()
    np.testing.assert_array_equal(load_audio(prepare(pipe)), load_audio(BytesIO(encode_sweep(container))))


@requires_linux
@pytest.mark.parametrize("container", ["wav", "mp3"])
def test_file_name_need_not_be_utf8(tmp_path, container):
    (path := tmp_path / os.fsdecode(b"M\xfcller")).write_bytes(encode_sweep(container))
    assert len(load_audio(path)) == 4 * 16_000


@requires_linux
def test_directory_scan_lists_each_recording_once_and_names_the_rest(tmp_path):
    root, link_target = tmp_path / "phone", tmp_path / "outside"
    for directory in (root / "sub", link_target):
        directory.mkdir(parents=True)
    containers = {"a.m4a": "mp4", "b.MOV": "mp4", "c": "mp3", "sub/d.mpg": "mpeg", "../outside/e.dat": "wav"}
    for name, container in (containers | {".hidden.wav": "wav"}).items():
        (root / name).write_bytes(encode_sweep(container))
    (root / "labels.csv").write_text("path,speaker\n")
    (root / "sheet.xlsx").write_bytes(b"PK\3\4" + np.random.default_rng(0).bytes(3000))
    os.mkfifo(root / "pipe.wav")
    for name, target in {"linked": link_target, "again": "sub", "sub/up": root, "loop.wav": "loop.wav"}.items():
        (root / name).symlink_to(target)
    scan = scan_audio_directory(root)
    assert [path.name for path in scan.recordings] == ["a.m4a", "b.MOV", "c", "e.dat", "d.mpg"]
    assert [path.name for path in scan.other_files] == ["labels.csv", "sheet.xlsx"]
    expected_skipped = {"again", "labels.csv", "loop.wav", "pipe.wav", "sheet.xlsx", "up"}
    assert {path.name for path, _ in scan.skipped_paths} == expected_skipped
    assert "sheet.xlsx (not audio" in scan.note
    with pytest.raises(AudioError, match=r"loop\.wav: cannot be opened"):
        load_audio(root / "loop.wav")


@pytest.mark.parametrize(
    ("name", "expected_duration_s"),
    [("damaged.mp3", 9.8), ("damaged.m4a", 9.8), ("joined.mp3", 20), ("rate-change.aac", 20), ("chained.ogg", 20)],
)
def test_real_damaged_and_concatenated_files(shared_data, name, expected_duration_s):
    samples, notes = load_with_notes((shared_data.parent / "faults" / name).read_bytes())
    assert len(samples) / 16_000 == pytest.approx(expected_duration_s, abs=0.06)
    assert bool(notes) == name.startswith("damaged")
