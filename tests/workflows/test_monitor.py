import io
import os
import sys
import threading
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
import soxr

from sobervoice.audio import microphone
from sobervoice.audio import pipe as pipe_module
from sobervoice.audio.samples import RATE_HZ
from sobervoice.errors import AudioError, SobervoiceError
from sobervoice.workflows.monitor import monitor
from tests.audio.encoding import encode_audio
from tests.speech_samples import join_with_pauses, load_sentences


class PortAudioError(Exception):
    pass


@pytest.fixture(scope="module")
def pcm():
    return np.round(join_with_pauses(load_sentences(1)[:2]) * 30_000).astype("<i2")


def mock_sounddevice(monkeypatch, **attributes):
    defaults = {"PortAudioError": PortAudioError, "query_devices": lambda kind: {"default_samplerate": RATE_HZ}}
    monkeypatch.setitem(sys.modules, "sounddevice", SimpleNamespace(**defaults | attributes))


def test_a_file_a_pipe_and_an_array_read_alike(pcm, tmp_path, monkeypatch):
    expected = list(monitor(pcm, sample_rate=RATE_HZ))
    assert len(expected) >= 2
    soundfile.write(path := tmp_path / "trip.wav", pcm, RATE_HZ)
    assert list(monitor(path)) == [replace(reading, file=str(path)) for reading in expected]
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(pcm.tobytes() + b"\0")))
    assert list(monitor("-")) == expected


def test_a_microphone_gives_readings_until_it_stalls(pcm, monkeypatch):
    @contextmanager
    def open_stream(callback, blocksize, **_):
        for offset in range(0, len(pcm), blocksize):
            callback(pcm[offset : offset + blocksize].data, blocksize, None, None)
        yield

    mock_sounddevice(monkeypatch, RawInputStream=open_stream)
    monkeypatch.setattr(microphone, "_READ_TIMEOUT_S", 0.01)
    readings = []
    with pytest.raises(AudioError, match="stopped sending"):
        readings.extend(monitor(microphone=True))
    assert readings == list(monitor(pcm, sample_rate=RATE_HZ))


@pytest.mark.parametrize(("part", "words"), [("query_devices", "No microphone"), ("RawInputStream", "cannot record")])
def test_a_missing_or_busy_microphone_is_named(monkeypatch, part, words):
    def raise_error(**_):
        raise PortAudioError

    mock_sounddevice(monkeypatch, **{part: raise_error})
    with pytest.raises(AudioError, match=words):
        list(monitor(microphone=True))


def test_missing_portaudio_is_named(tmp_path, monkeypatch):
    (tmp_path / "sounddevice.py").write_text("raise OSError('PortAudio library not found')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "sounddevice", raising=False)
    with pytest.raises(AudioError, match="needs the PortAudio library"):
        monitor(microphone=True)


def test_a_terminal_is_not_a_pipe(monkeypatch):
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(isatty=lambda: True))
    with pytest.raises(AudioError, match="Nothing is piped"):
        list(monitor("-"))


@pytest.mark.parametrize("arguments", [{}, {"source": "-", "microphone": True}])
def test_needs_exactly_one_source(arguments):
    with pytest.raises(SobervoiceError, match="one source"):
        monitor(**arguments)


@contextmanager
def pipe_to_stdin(monkeypatch, data, *, held_open=False):
    """Replace standard input by a pipe with `data`. With `held_open`, it ends only after a timeout of 20 s."""
    reader, writer = os.pipe()
    done, closed = threading.Event(), threading.Event()

    def write_data():
        with os.fdopen(writer, "wb") as pipe:
            pipe.write(data)
            pipe.flush()
            done.wait(20 * held_open)
            closed.set()

    sender = threading.Thread(target=write_data)
    sender.start()
    with os.fdopen(reader) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        try:
            yield closed
        finally:
            done.set()
            stdin.buffer.read()
    sender.join()


@pytest.mark.parametrize(("container", "rate_hz"), [("wav", 8000), ("mp4", 32_000), ("ogg", 24_000), ("adts", 32_000)])
def test_a_piped_file_gives_its_own_readings(pcm, monkeypatch, container, rate_hz):
    data = encode_audio(container, soxr.resample(pcm / 2**15, RATE_HZ, rate_hz), rate_hz=rate_hz)
    with pipe_to_stdin(monkeypatch, data):
        assert list(monitor("-")) == list(monitor(io.BytesIO(data)))


@pytest.mark.parametrize("form", ["raw", "wav", "stereo wav", "flac"])
def test_a_live_pipe_gives_readings_before_it_ends(pcm, monkeypatch, form):
    monkeypatch.setattr(pipe_module, "_READ_AHEAD_TIMEOUT_S", 0.05)
    samples = np.stack([0 * pcm, pcm]) if form == "stereo wav" else pcm
    data = pcm.tobytes() if form == "raw" else encode_audio(form.split()[-1], samples / 2**15, rate_hz=RATE_HZ)
    expected = next(monitor(pcm, sample_rate=RATE_HZ))
    with pipe_to_stdin(monkeypatch, data, held_open=True) as closed:
        assert replace(next(monitor("-")), notes=()) == expected
        assert not closed.is_set()


def test_a_channel_can_be_named(pcm):
    stereo = np.stack([pcm, 0 * pcm])
    assert list(monitor(stereo, sample_rate=RATE_HZ, channel=1)) == list(monitor(pcm, sample_rate=RATE_HZ))
    assert [reading.speech_s for reading in monitor(stereo, sample_rate=RATE_HZ, channel=2)] == [0]


def test_lost_input_is_reported(monkeypatch):
    @contextmanager
    def open_stream(callback, blocksize, **_):
        for index in range(51):
            callback(bytes(2 * blocksize), blocksize, None, index in (3, 50))
        yield

    mock_sounddevice(monkeypatch, RawInputStream=open_stream)
    notes = []
    list(islice(microphone.read_microphone_blocks(RATE_HZ, 1, notes), 51))
    assert notes == ["The microphone lost input 2 time(s), last at 2.0 s; the computer may be too busy."]
