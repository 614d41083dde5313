"""Test the segmenter."""

from itertools import cycle, pairwise

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from sobervoice.audio.samples import RATE_HZ
from sobervoice.audio.segmenter import SegmentationConfig, Segmenter, segment_audio
from sobervoice.features.cached_audio import CachedAudio
from tests.speech_samples import add_road_noise, generate_melody, generate_silence, join_with_pauses, load_sentences


def segment_in_blocks(samples, sizes=(10**9,), config=SegmentationConfig()):  # noqa: B008
    segmenter, segments, position = Segmenter(config), [], 0
    for size in cycle(sizes):
        if position >= len(samples):
            break
        segments += segmenter.push_samples(samples[position : position + size])
        position += size
    return segments + segmenter.flush()


def list_spans(segments):
    return [(segment.start_index, segment.end_index) for segment in segments]


def trim_to_speech(clip):
    analysis = CachedAudio.from_samples(clip).analysis
    return clip[int(analysis.speech_start_index) : int(analysis.speech_end_index)]


@pytest.fixture(scope="module")
def noisy_stream():
    return add_road_noise(join_with_pauses([generate_silence(0), *load_sentences(1)[:2]]), "city")


@pytest.fixture(scope="module")
def noisy_stream_spans(noisy_stream):
    return list_spans(segment_in_blocks(noisy_stream))


@given(sizes=st.lists(st.integers(50, 30_000), min_size=1, max_size=5))
@example(sizes=[1])
@example(sizes=[0, 160])
def test_segments_do_not_depend_on_block_sizes(noisy_stream, noisy_stream_spans, sizes):
    segments = segment_in_blocks(noisy_stream, sizes)
    assert len(noisy_stream_spans) >= 2
    assert list_spans(segments) == noisy_stream_spans
    for segment in segments:
        np.testing.assert_array_equal(segment.samples, noisy_stream[segment.start_index : segment.end_index])


def test_caller_may_reuse_its_buffer():
    stream, buffer, segmenter = join_with_pauses(load_sentences(1)[:2]), generate_silence(0.01), Segmenter()
    segments = []
    for start in range(0, len(stream) - len(buffer), len(buffer)):
        buffer[:] = stream[start : start + len(buffer)]
        segments += segmenter.push_samples(buffer)
    assert [segment.samples.tobytes() for segment in segments] == [
        segment.samples.tobytes() for segment in segment_in_blocks(stream)
    ]


@given(st.integers(0, 5 * RATE_HZ), st.integers(0, 5))
def test_boundaries_do_not_depend_on_the_offset(offset, index):
    expected = segment_in_blocks(load_sentences(1)[index])
    shifted = segment_in_blocks(
        np.concatenate([np.zeros(offset, np.float32), load_sentences(1)[index], generate_silence(1)])
    )
    assert (shifted[0].start_index - offset, shifted[-1].end_index - offset) == pytest.approx(
        (expected[0].start_index, expected[-1].end_index), abs=700
    )


@pytest.mark.parametrize("background", ["quiet", "highway", "cobble", "music"])
def test_segment_closes_soon_after_its_speech(background):
    speech = np.concatenate([generate_silence(2), trim_to_speech(load_sentences(1)[1])])
    stream = np.concatenate([speech, generate_silence(0.65)])
    if background == "music":
        stream += generate_melody(10)[: len(stream)] * 0.2 * speech.std() / generate_melody(10).std()
    elif background != "quiet":
        stream = add_road_noise(stream, background)
    assert Segmenter().push_samples(stream)[-1].end_index == pytest.approx(len(speech), abs=0.45 * RATE_HZ)


@pytest.mark.parametrize("longest_s", [3.0, 8.0])
def test_continuous_speech_is_split_without_loss(longest_s):
    stream = np.concatenate([trim_to_speech(clip) for clip in load_sentences(1)])
    segments = segment_in_blocks(stream, config=SegmentationConfig(longest_s=longest_s))
    assert max(len(segment.samples) for segment in segments) <= (longest_s + 0.3) * RATE_HZ < len(stream) / 2
    assert all(first.end_index - second.start_index <= 0.2 * RATE_HZ for first, second in pairwise(segments))
    assert sum(np.square(segment.samples).sum() for segment in segments) == pytest.approx(
        np.square(stream).sum(), rel=0.02
    )


def test_whole_clips_splits_only_longer_recordings():
    config, stream = SegmentationConfig(0.5, 6.0, whole_clips=True), join_with_pauses(load_sentences(1)[:5], 2.0)
    assert list_spans(segment_audio(np.split(stream[:80_000], 4), config)) == [(0, 80_000)]
    assert len(list(segment_audio(np.array_split(stream, 9), config))) == 5


@pytest.mark.parametrize("duration_s", [0, 0.001, 0.02, 20])
def test_silence_and_road_noise_hold_no_segments(duration_s):
    assert (
        segment_in_blocks(generate_silence(duration_s))
        == CachedAudio.from_samples(add_road_noise(generate_silence(duration_s), "highway")).find_speech_segments()
        == []
    )


def test_cache_key_is_independent_of_python_names():
    assert SegmentationConfig().cache_key == "Cutting(margin_s=0.2, longest_s=8.0, whole_clips=False)"
