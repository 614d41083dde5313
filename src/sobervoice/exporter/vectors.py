"""Test vectors for a port: raw audio, with the model's inputs and outputs and the reading that it must give."""

from collections.abc import Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
import soxr

from sobervoice.audio.loading import load_audio
from sobervoice.audio.samples import RATE_HZ, Samples
from sobervoice.audio.segmenter import segment_audio
from sobervoice.data.cabin.road_noise import generate_road_noise
from sobervoice.detection.backends.trained import TrainedBackend
from sobervoice.detection.detector import Detector
from sobervoice.detection.storage.documents import serialize_document
from sobervoice.exporter.graphs import ModelInput
from sobervoice.features.cached_audio import CachedAudio

VECTORS_FILE, PROFILE_FILE = "test_vectors.safetensors", "test_profile.json"
TOLERANCE = 0.05  # On a score or a threshold. It covers the rounding of 8-bit encoders in different runtimes.

_READING_KEYS = ("verdict", "reason_code", "score", "threshold", "lower_threshold", "speech_s", "segments")
_SINGLE_SEGMENT_COUNT = 3
_CLIPS_PER_RECORDING = 6
_PAUSE = np.zeros(RATE_HZ // 2, np.float32)


class _TestCase(NamedTuple):
    name: str
    audio: Samples
    with_profile: bool = True
    segment: Samples | None = None  # The only segment of `audio`, if the model's inputs and outputs are stored too.


def build_test_vectors(
    detector: Detector, inputs: Mapping[str, ModelInput], corpus_directory: Path
) -> tuple[dict[str, bytes], list[dict[str, Any]]]:
    """Return the test vectors' files by name, and each vector's expected reading.

    Args:
        detector: The exported detector.
        inputs: The inputs of its model.onnx.
        corpus_directory: The directory of the demo's synthetic corpus.
    """

    def load_clips(pattern: str) -> list[Samples]:
        return [load_audio(path) for path in sorted(corpus_directory.glob(pattern))]

    enrolled_clips, ordinary_clips, changed_clips = (load_clips(f"voice01/day{day}-*") for day in (1, 2, 3))
    profile = detector.enrol(enrolled_clips, RATE_HZ, on_refusal=lambda _: None)
    interleaved_clips = chain.from_iterable(zip(ordinary_clips, changed_clips, strict=False))
    cases = [
        *islice(_find_single_segment_cases(detector, interleaved_clips), _SINGLE_SEGMENT_COUNT),
        *_create_decision_cases(ordinary_clips, changed_clips),
        _TestCase("another voice", _concatenate_clips(load_clips("voice17/*"))),
        _TestCase("an enrolled recording", max(enrolled_clips, key=len)),
    ]
    tensors: dict[str, Samples] = {}
    readings = []
    for index, case in enumerate(cases):
        arrays = {"audio": case.audio}
        if case.segment is not None:
            arrays |= _compute_model_arrays(detector, inputs, CachedAudio.from_samples(case.segment))
        tensors |= {f"{index}/{name}": np.ascontiguousarray(array) for name, array in arrays.items()}
        case_profile = profile if case.with_profile else None
        reading = detector.detect(case.audio, RATE_HZ, profile=case_profile, segments=True).to_dict()
        expected = {key: reading[key] for key in _READING_KEYS}
        readings.append({"name": case.name, "with_profile": case.with_profile, **expected})
    return {VECTORS_FILE: safetensors.numpy.save(tensors), PROFILE_FILE: serialize_document(profile).encode()}, readings


def _find_single_segment_cases(detector: Detector, clips: Iterator[Samples]) -> Iterator[_TestCase]:
    for clip in clips:
        segments = list(segment_audio([clip], detector.backend.segmentation))
        if len(segments) == 1:
            yield _TestCase("one segment", clip, with_profile=False, segment=segments[0].samples)


def _create_decision_cases(ordinary_clips: list[Samples], changed_clips: list[Samples]) -> list[_TestCase]:
    noise, speech = generate_road_noise("highway", car=0)[: 5 * RATE_HZ], _concatenate_clips(ordinary_clips)
    return [
        _TestCase("silence", np.zeros(2 * RATE_HZ, np.float32)),
        _TestCase("road noise", np.float32(0.1) * noise),
        _TestCase("ordinary speech, without a profile", speech, with_profile=False),
        _TestCase("ordinary speech", speech),
        _TestCase("slower, higher speech", _concatenate_clips(changed_clips)),
        _TestCase("ordinary speech in road noise", speech + np.resize(noise, len(speech)) * speech.std()),
        _TestCase("clipped speech", np.clip(30 * ordinary_clips[0], -1, 1)),
        _TestCase("telephone band", soxr.resample(soxr.resample(ordinary_clips[1], RATE_HZ, 8000), 8000, RATE_HZ)),
    ]


def _compute_model_arrays(
    detector: Detector, inputs: Mapping[str, ModelInput], segment: CachedAudio
) -> dict[str, Samples]:
    """Return the inputs of model.onnx for `segment`, and its expected outputs."""
    outputs, backend = {"speech_s": segment.analysis.speech_s}, detector.backend
    if isinstance(backend, TrainedBackend):
        calibration = backend.metadata.calibration
        outputs["score"] = calibration.slope * backend.compute_outputs(segment)["raw"] + calibration.offset
    input_arrays = {name: model_input.compute(segment)[None] for name, model_input in inputs.items()}
    return input_arrays | {name: np.array([value], np.float32) for name, value in outputs.items()}


def _concatenate_clips(clips: list[Samples]) -> Samples:
    return np.concatenate([block for clip in clips[:_CLIPS_PER_RECORDING] for block in (clip, _PAUSE)])
