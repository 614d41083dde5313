"""Compute speaker embeddings (voiceprints), and score them against an enrolled speaker.

A voiceprint is a unit direction scaled by its reliability: its expected cosine with the speaker's true direction,
which is lower for a short or noisy segment. One last value pads the vector to unit length.
"""

import os
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from sobervoice.audio.samples import Samples
from sobervoice.io.digests import hash_file
from sobervoice.io.graph_store import GraphSignature, ensure_graph
from sobervoice.io.onnx_session import get_session

if TYPE_CHECKING:
    from onnx import ModelProto
    from onnxruntime import InferenceSession

VERSION = "whisper-tiny-convolutions/4"  # Voiceprints of different versions cannot be compared.
EMBEDDING_SIZE = 256
HEAD_PATH = Path(__file__).with_suffix(".safetensors")
# `GraphSignature.compute` of the graph. It changes with the file at HEAD_PATH.
GRAPH_SIGNATURE = GraphSignature("d97004946ae9cbce86e30bf933b2ddbe")

# Thresholds on `compute_similarity`. `python -m scripts.train_voiceprint` derives the first three on training speakers.
SEGMENT_THRESHOLD = 0.32  # A segment below it is from a nontarget speaker.
READING_THRESHOLD = 0.44  # For the duration-weighted mean over a reading's segments, if all of them pass.
MIXED_THRESHOLD = 0.64  # For that mean if half or more fail: an impostor's best segments pass, but narrowly.
SAME_PERSON_THRESHOLD = 0.8  # For the mean of one speaker's segments against another speaker's.

TYPICAL_CONSISTENCY = 1.5  # Segments of one session agree this much more than their reliabilities predict.
PRIOR_WEIGHT = 0.3  # The weight of TYPICAL_CONSISTENCY as a prior, for a profile of one or two segments.
MIN_CONSISTENCY = 0.8  # Relative to the typical value. Without it, a profile of mixed speakers would accept anyone.
CONSISTENCY_EXPONENT = 1.25  # Above 1, since unusually high agreement is often due to the room or the microphone.


def compute_voiceprint(samples: Samples) -> Samples:
    """Return one segment's voiceprint, a float32 unit vector of shape `(EMBEDDING_SIZE,)`.

    Args:
        samples: 0.5 to 8 s of one speaker at 16 kHz, unfiltered and at any level.

    >>> compute_voiceprint(np.random.default_rng(0).normal(size=16_000).astype(np.float32)).shape
    (256,)
    """
    session = _get_voiceprint_session(os.environ.get("SOBERVOICE_MODELS"))
    voiceprint: Samples = session.run(None, {"waveform": samples[None]})[0]
    return voiceprint


def compute_similarity(
    voiceprints: ArrayLike, enrolled_voiceprints: ArrayLike, enrolled_speech_s: ArrayLike
) -> Samples:
    """Return each voiceprint's verification score: about 1 for the enrolled speaker and 0.1 for others.

    The score is the cosine with the enrolled centroid, corrected for the attenuation that reliability predicts, and
    divided by the same measure among the enrolled voiceprints. A factor common to all of those, such as a microphone
    or a language, therefore raises the divisor as much as it raises impostors' cosines.

    Args:
        voiceprints: The test voiceprints, of shape `(n, EMBEDDING_SIZE)`.
        enrolled_voiceprints: One speaker's voiceprints, of shape `(m, EMBEDDING_SIZE)`.
        enrolled_speech_s: The speech duration of each enrolled voiceprint in seconds, of shape `(m,)`.
    """
    test = np.asarray(voiceprints, np.float32).reshape(-1, EMBEDDING_SIZE)[:, :-1]
    enrolled = np.asarray(enrolled_voiceprints, np.float32)[:, :-1]
    weighted = np.sqrt(np.asarray(enrolled_speech_s, np.float32))[:, None] * enrolled
    centroid, reliabilities = weighted.sum(axis=0), (weighted * enrolled).sum(axis=1)
    # Sums over pairs of distinct enrolled voiceprints: their dot products, and the values that reliability predicts.
    observed_agreement = centroid @ centroid - np.square(weighted).sum()
    predicted_agreement = reliabilities.sum() ** 2 - reliabilities @ reliabilities
    consistency = (observed_agreement / TYPICAL_CONSISTENCY + PRIOR_WEIGHT) / (predicted_agreement + PRIOR_WEIGHT)
    consistency = max(consistency, MIN_CONSISTENCY)
    expected_score = reliabilities.sum() * TYPICAL_CONSISTENCY * consistency**CONSISTENCY_EXPONENT
    scores: Samples = test @ centroid / (np.square(test).sum(axis=1) * expected_score)
    return scores


def project_on_principal_axis(voiceprints: Samples, speech_s: ArrayLike) -> Samples:
    """Return each voiceprint's first principal component, weighted by `speech_s`. Two speakers get opposite signs."""
    directions = voiceprints[:, :-1] / np.linalg.norm(voiceprints[:, :-1], axis=1, keepdims=True)
    centred = directions - np.average(directions, axis=0, weights=np.asarray(speech_s))
    principal_axis = np.linalg.svd(centred * np.sqrt(speech_s)[:, None], full_matrices=False).Vh[0]
    projections: Samples = centred @ principal_axis
    return projections


def ensure_voiceprint_graph(directory: Path | None = None) -> Path:
    """Return the path of the verified graph from `waveform (1, samples)` to `voiceprint (EMBEDDING_SIZE,)`.

    If it is missing from `directory` or the default one, or is corrupt, it is built from a download of 2 MB.
    """
    return ensure_graph(_get_graph_name(), _build_graph, directory, GRAPH_SIGNATURE)


@cache
def _get_voiceprint_session(_models_directory: str | None) -> InferenceSession:
    return get_session(ensure_voiceprint_graph())


@cache
def _get_graph_name() -> str:
    return f"voiceprint-{VERSION.rpartition('/')[2]}-{hash_file(HEAD_PATH)[:8]}"


def _build_graph() -> ModelProto:
    from safetensors.numpy import load_file

    from sobervoice.features.voiceprint_graph import build_voiceprint_graph

    return build_voiceprint_graph(load_file(HEAD_PATH))
