"""Encode recordings in memory, in the formats that users bring."""

from io import BytesIO

import av
import numpy as np
import soundfile

CODECS = {
    "adts": "aac",
    "aiff": "pcm_s16be",
    "asf": "wmav2",
    "flac": "flac",
    "flv": "aac",
    "mp3": "libmp3lame",
    "mp4": "aac",
    "mpeg": "mp2",
    "mpegts": "mp2",
    "ogg": "libopus",
    "wav": "pcm_s16le",
    "webm": "libopus",
}
_FAST_ENCODER_OPTIONS = {"aac": {"aac_coder": "fast"}, "libopus": {"compression_level": "0"}}


def generate_sweep(rate_hz, duration_s=4.0):
    """Return a sweep whose frequency encodes the time: 300 Hz, plus 200 Hz each second."""
    time_s = np.arange(round(rate_hz * duration_s)) / rate_hz
    return (0.4 * np.sin(2 * np.pi * (300 * time_s + 100 * time_s**2))).astype(np.float32)


def estimate_sweep_time_s(samples):
    """Return the time in the sweep at which `samples`, a short excerpt at 16 kHz, is centred."""
    return (np.abs(np.fft.rfft(samples * np.hanning(len(samples)), 16_000)).argmax() - 300) / 200


def encode_audio(container, *tracks, rate_hz=48_000, default=0, dropped_s=(0, 0), options=None):
    """Encode `tracks`, each `(frame_count,)` or `(2, frame_count)`, with FFmpeg.

    `default` is the index of the default track. Packets within `dropped_s` are dropped, as by a busy recorder.
    """
    file, codec = BytesIO(), CODECS[container]
    with av.open(file, "w", format=container, options=options) as output:
        layouts = ["mono" if track.ndim == 1 else "stereo" for track in tracks]
        streams = [
            output.add_stream(codec, rate=rate_hz, layout=layout, options=_FAST_ENCODER_OPTIONS.get(codec))
            for layout in layouts
        ]
        for index, stream in enumerate(streams):
            stream.codec_context.bit_rate = 64_000
            stream.disposition = int(index == default)
        for stream, track, layout in zip(streams, tracks, layouts, strict=True):
            frame = av.AudioFrame.from_ndarray(np.atleast_2d(track).astype(np.float32), format="fltp", layout=layout)
            frame.sample_rate, frame.pts = rate_hz, 0
            for packet in [*stream.encode(frame), *stream.encode(None)]:
                if not dropped_s[0] < (packet.pts or 0) * packet.time_base < dropped_s[1]:
                    output.mux(packet)
    return file.getvalue()


def encode_with_libsndfile(container, subtype=None):
    """Return a sweep of 4 s at 16 kHz, as `container` and `subtype` in libsndfile's names."""
    file = BytesIO()
    soundfile.write(file, generate_sweep(16_000), 16_000, subtype, format=container)
    return file.getvalue()


def set_wav_data_size(wav, size):
    """Return `wav` with a header that declares `size` bytes of audio, as a killed recorder leaves it."""
    offset = wav.index(b"data") + 4
    riff_size = min(size + offset - 4, 2**32 - 1)
    return wav[:4] + riff_size.to_bytes(4, "little") + wav[8:offset] + size.to_bytes(4, "little") + wav[offset + 4 :]
