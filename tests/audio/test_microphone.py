"""Test that each way in which PortAudio fails gives a one-line error."""

import sys
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from sobervoice.audio.microphone import query_microphone_rate_hz, read_microphone_blocks
from sobervoice.errors import AudioError, MissingExtraError


class PortAudioError(Exception):
    pass


@pytest.mark.parametrize(
    ("module_source", "expected_message"),
    [
        ("raise OSError('PortAudio library not found')", "needs the PortAudio library"),
        ("import _missing_cffi_backend", r"cannot be imported \(No module named '_missing_cffi_backend'\)"),
        (
            "class PortAudioError(Exception): pass\n"
            "raise PortAudioError('Error initializing PortAudio:\\nPulseAudio is not running')",
            r"PortAudio cannot start \(Error initializing PortAudio: PulseAudio is not running\)",
        ),
    ],
    ids=["no-library", "broken-install", "initialisation"],
)
def test_import_failure_gives_one_line(tmp_path, monkeypatch, module_source, expected_message):
    (tmp_path / "sounddevice.py").write_text(module_source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "sounddevice", raising=False)
    with pytest.raises(AudioError, match=expected_message):
        query_microphone_rate_hz()
    with pytest.raises(AudioError, match=expected_message):
        next(read_microphone_blocks(16_000, 1, []))


def test_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "sounddevice", None)
    with pytest.raises(MissingExtraError, match="pip install"):
        query_microphone_rate_hz()


@pytest.mark.parametrize("error_type", [PortAudioError, ValueError, OverflowError, OSError])
def test_stream_failure_gives_one_line(monkeypatch, error_type):
    @contextmanager
    def open_stream(**_):
        raise error_type("Device\nunavailable")
        yield

    sounddevice = SimpleNamespace(PortAudioError=PortAudioError, RawInputStream=open_stream)
    monkeypatch.setitem(sys.modules, "sounddevice", sounddevice)
    with pytest.raises(AudioError, match=r"cannot record channel 2 at 16000 Hz \(Device unavailable\)"):
        next(read_microphone_blocks(16_000, 2, []))
