"""Load real speakers' clips by session, and measure them with the detection pipeline."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from sobervoice.audio.loading import load_audio
from sobervoice.audio.samples import Samples
from sobervoice.detection.detector import Detector
from sobervoice.detection.segment_table import SegmentMeasurements
from sobervoice.features.cached_audio import CachedAudio

BUILTIN_DETECTOR = Detector.builtin()

type SessionKey = tuple[str, str]  # speaker, session


def load_sessions(
    data_directory: Path, rows: Iterable[dict[str, str]], max_clip_count: int = 20
) -> dict[SessionKey, list[Samples]]:
    """Return the first `max_clip_count` clips of each session in the manifest's `rows`."""
    paths_by_session = defaultdict(list)
    for row in rows:
        paths_by_session[row["speaker"], row.get("session", "")].append(data_directory / row["path"])
    return {key: [load_audio(path) for path in paths[:max_clip_count]] for key, paths in paths_by_session.items()}


def measure_clips(
    clips: Sequence[Samples], *, with_speaker_features: bool = False, detector: Detector = BUILTIN_DETECTOR
) -> list[SegmentMeasurements]:
    """Segment `clips`, and return `detector`'s measurements of every segment."""
    segments = (segment for samples in clips for segment in CachedAudio.from_samples(samples).find_speech_segments())
    return [detector.measure_segment(segment, with_speaker_features=with_speaker_features) for segment in segments]
