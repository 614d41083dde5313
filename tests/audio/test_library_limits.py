"""Pin the limits of FFmpeg and libsndfile that `audio/decoding` works around.

If one of these tests fails after an upgrade, the library now does the job, and the workaround can be deleted.
"""

from io import BytesIO

import av
import pytest
import soundfile

from tests.audio.encoding import encode_audio, encode_with_libsndfile, generate_sweep, set_wav_data_size


def measure_ffmpeg_duration_s(data):
    with av.open(BytesIO(data), "r") as container:
        return sum(frame.samples / frame.sample_rate for frame in container.decode(audio=0))


@pytest.mark.parametrize("container", ["aiff", "asf", "flv", "mp4", "wav"])
def test_ffmpeg_stops_after_the_first_concatenated_file(container):
    data = encode_audio(container, generate_sweep(16_000, 1), rate_hz=16_000)
    assert measure_ffmpeg_duration_s(data * 2) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("container", ["FLAC", "OGG", "MP3"])
def test_libsndfile_stops_after_the_first_concatenated_file(container):
    assert soundfile.info(BytesIO(encode_with_libsndfile(container) * 2)).duration == 4


def test_libsndfile_refuses_concatenated_wav():
    with pytest.raises(soundfile.LibsndfileError):
        soundfile.info(BytesIO(encode_with_libsndfile("WAV") * 2))


@pytest.mark.parametrize("size", [0, 2048])
def test_libsndfile_stops_at_the_declared_length_and_has_no_raw_adpcm(size):
    assert soundfile.info(BytesIO(set_wav_data_size(encode_with_libsndfile("WAV", "IMA_ADPCM"), size))).duration < 1
    assert not soundfile.check_format("RAW", "IMA_ADPCM")


def test_ffmpeg_closes_up_a_gap_in_the_timestamps():
    data = encode_audio("webm", generate_sweep(16_000, 2), rate_hz=16_000, dropped_s=(0.5, 1.5))
    assert measure_ffmpeg_duration_s(data) == pytest.approx(1, abs=0.1)
