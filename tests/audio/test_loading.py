"""Test that files and arrays load as the same samples."""

from io import BytesIO

import av
import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from sobervoice.audio.loading import load_audio, read_audio_blocks
from sobervoice.audio.samples import StreamResampler
from sobervoice.errors import AudioError


def generate_modulated_tone(rate_hz, duration_s=2.0):
    time_s = np.arange(round(rate_hz * duration_s)) / rate_hz
    return (0.4 * np.sin(2 * np.pi * 440 * time_s) * np.sin(2 * np.pi * time_s) ** 2).astype(np.float32)


TONE = generate_modulated_tone(16_000)


@pytest.mark.parametrize("rate_hz", [8000, 16_000, 22_050, 44_100, 48_000, 96_000])
@pytest.mark.parametrize(("suffix", "subtype"), [("wav", "PCM_16"), ("wav", "FLOAT"), ("flac", "PCM_24")])
def test_every_rate_and_encoding_gives_the_same_samples(tmp_path, rate_hz, suffix, subtype):
    path = tmp_path / f"Gespräch 语音.{suffix}"
    soundfile.write(path, generate_modulated_tone(rate_hz), rate_hz, subtype)
    np.testing.assert_allclose(load_audio(path), TONE, atol=3e-4)


@pytest.mark.parametrize(("container", "codec"), [("mp4", "aac"), ("webm", "libopus"), ("mp3", "libmp3lame")])
@pytest.mark.parametrize("title", [b"Muller", "Müller".encode("cp1252")])
def test_format_is_detected_from_content_whatever_the_tags(tmp_path, container, codec, title):
    path = tmp_path / "misnamed.wav"
    with av.open(str(path), "w", format=container) as output:
        output.metadata["title"] = "Muller"
        stream = output.add_stream(codec, rate=48_000, layout="mono")
        frame = av.AudioFrame.from_ndarray(generate_modulated_tone(48_000)[None], format="flt", layout="mono")
        frame.sample_rate, frame.pts = 48_000, 0
        output.mux([*stream.encode(frame), *stream.encode(None)])
    path.write_bytes(path.read_bytes().replace(b"Muller", title))
    for source in (path, BytesIO(path.read_bytes())):
        assert np.corrcoef(load_audio(source)[: len(TONE)], TONE)[0, 1] > 0.98


@pytest.mark.parametrize(
    "transform",
    [
        lambda tone: tone.astype(np.float64),
        lambda tone: (tone * 2**15).round().astype(np.int16),
        lambda tone: (tone * 2.0**31).astype(np.int32),
        lambda tone: tone[None],
        lambda tone: np.stack([tone, tone]),
        lambda tone: np.stack([0 * tone, tone], axis=1),
        lambda tone: np.stack([tone, -tone], axis=1),
        lambda tone: np.stack([0.9 * np.sin(np.arange(len(tone)) * 2 * np.pi * 50 / 16_000), tone]),
        lambda tone: np.stack([np.random.default_rng(0).normal(0, 0.03, len(tone)), tone]),
    ],
    ids=["float64", "int16", "int32", "row", "channels-first", "dead", "inverted", "hum", "hiss"],
)
def test_arrays_and_wiring_faults_give_the_voice(transform):
    np.testing.assert_allclose(load_audio(transform(TONE), 16_000), TONE, atol=1e-4)


@pytest.mark.parametrize("suffix", ["wav", "flac", "ogg", "mp3"])
def test_truncated_recording_gives_the_remaining_audio(tmp_path, suffix):
    path = tmp_path / f"cut.{suffix}"
    soundfile.write(path, np.random.default_rng(0).uniform(-0.3, 0.3, 50 * 16_000), 16_000)
    complete = load_audio(path)
    path.write_bytes(path.read_bytes()[: int(0.6 * path.stat().st_size)])
    truncated = load_audio(path)
    assert len(truncated) / len(complete) == pytest.approx(0.6, abs=0.03)
    np.testing.assert_allclose(truncated[:-4000], complete[: len(truncated) - 4000], atol=1e-4)


@pytest.mark.parametrize("declared_size", [b"\0\0\0\0", b"\xff\xff\xff\xff"])
def test_wav_header_without_a_length_is_read(tmp_path, declared_size):
    soundfile.write(tmp_path / "live.wav", TONE, 16_000)
    data = (tmp_path / "live.wav").read_bytes()
    (tmp_path / "live.wav").write_bytes(data[:4] + declared_size + data[8:40] + declared_size + data[44:])
    np.testing.assert_allclose(load_audio(tmp_path / "live.wav"), TONE, atol=1e-4)


@given(start=st.integers(0, 31_000), length=st.integers(1, 40_000), encoding=st.sampled_from(["WAV", "FLAC"]))
def test_span_equals_the_slice(start, length, encoding):
    file = BytesIO()
    soundfile.write(file, TONE, 16_000, format=encoding)
    span = load_audio(file, start_s=start / 16_000, end_s=(start + length) / 16_000, past_end_ok=True)
    np.testing.assert_allclose(span, TONE[start : start + length], atol=1e-4)


def test_span_is_read_from_an_unseekable_codec(tmp_path):
    soundfile.write(tmp_path / "phone.wav", TONE, 16_000, "GSM610")
    span = load_audio(tmp_path / "phone.wav", start_s=0.5, end_s=1.0)
    np.testing.assert_allclose(span, load_audio(tmp_path / "phone.wav")[8000:16_000], atol=1e-4)


@given(st.lists(st.integers(0, 88_200), max_size=6))
def test_resampling_does_not_depend_on_the_blocks(split_indices):
    audio, resampler = generate_modulated_tone(44_100), StreamResampler(44_100, "test")
    blocks = [resampler.resample_block(block) for block in np.split(audio, sorted(split_indices))]
    resampled = np.concatenate([*blocks, resampler.resample_block(audio[:0], last=True)])
    np.testing.assert_allclose(resampled, load_audio(audio, 44_100), atol=1e-6)


@pytest.mark.parametrize(
    ("name", "content", "expected_message"),
    [
        ("empty.wav", b"", "0 bytes"),
        ("text.wav", b"path,speaker\n" * 50, "not audio"),
        ("headerless.raw", b"\1\2" * 500, "not audio"),
        ("list.m3u8", b"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\nother.wav\n#EXT-X-ENDLIST\n", "not audio"),
        ("missing.wav", None, "cannot be opened"),
    ],
)
def test_invalid_file_is_named_with_its_cause(tmp_path, name, content, expected_message):
    soundfile.write(tmp_path / "other.wav", TONE, 16_000)
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(AudioError, match=f"{name}.*{expected_message}"):
        load_audio(tmp_path / name)


@pytest.mark.parametrize(
    ("array", "rate_hz", "expected_message"),
    [
        (TONE, None, "sample_rate"),
        (TONE, 16, "sample rate of 16 Hz"),
        (np.append(TONE, np.nan), 16_000, "NaN"),
        (TONE.astype(np.int64), 16_000, "int64"),
        (np.zeros((2, 3, 4)), 16_000, "shape"),
    ],
)
def test_invalid_array_is_refused(array, rate_hz, expected_message):
    with pytest.raises(AudioError, match=expected_message):
        load_audio(array, rate_hz)


def test_duration_limit_is_checked_before_decoding(tmp_path):
    soundfile.write(tmp_path / "long.wav", TONE, 16_000)
    with pytest.raises(AudioError, match="limit of 1 s"):
        next(read_audio_blocks(tmp_path / "long.wav", max_duration_s=1))
