"""Estimate the built-in detector's marker constants from speakers who are not held out. None of them is intoxicated.

The between-day variation comes from all speakers of chapters.csv, because there are only twelve.
`benchmarks.own_baseline` therefore tests each of them with the estimate from the other eleven.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from math import log
from pathlib import Path

import numpy as np

from benchmarks.degradations import DEGRADATIONS
from benchmarks.harness import create_argument_parser
from benchmarks.sessions import SessionKey, load_sessions, measure_clips
from scripts import open_data
from scripts.prosody_change import LARGE_CHANGE
from sobervoice.audio.samples import Samples
from sobervoice.detection.backends.marker_model import MarkerModel
from sobervoice.detection.backends.own_baseline import PITCH, SYLLABLE_TEMPO, TEMPO
from sobervoice.detection.segment_table import SegmentTable, build_segment_table, compute_weighted_mean

_CLIPS_PER_CHAPTER = 12


def _build_segment_table(clips: Sequence[Samples]) -> SegmentTable:
    return build_segment_table([segment.values for segment in measure_clips(clips)])


def _compute_marker_values(marker: MarkerModel, segments: SegmentTable) -> np.ndarray:
    return marker.transform_values(segments, np.nanmedian(segments[marker.column]))


def _compute_marker_mean(marker: MarkerModel, segments: SegmentTable) -> float:
    return float(compute_weighted_mean(_compute_marker_values(marker, segments), marker.get_measured_seconds(segments)))


def estimate_within_session_std(marker: MarkerModel, sessions: Iterable[SegmentTable]) -> float:
    """Return the standard deviation of `marker` over one second of speech, pooled over `sessions`."""
    variances = []
    for segments in sessions:
        residuals = _compute_marker_values(marker, segments) - _compute_marker_mean(marker, segments)
        variances.append(np.nansum(marker.get_measured_seconds(segments) * residuals**2) / (len(segments) - 1))
    return float(np.sqrt(np.mean(variances)))


def estimate_between_day_std(marker: MarkerModel, chapters: Mapping[SessionKey, SegmentTable]) -> float:
    """Return the standard deviation of `marker` between a speaker's `chapters`, less each mean's sampling error."""
    statistics_by_speaker = defaultdict(list)
    for (speaker, _), segments in chapters.items():
        sampling_variance = marker.one_second_std**2 / marker.get_measured_seconds(segments).sum()
        statistics_by_speaker[speaker].append((_compute_marker_mean(marker, segments), sampling_variance))
    statistics = [np.array(pairs).T for pairs in statistics_by_speaker.values() if len(pairs) > 1]
    variances = [means.var(ddof=1) - sampling_variances.mean() for means, sampling_variances in statistics]
    degrees_of_freedom = [len(means) - 1 for means, _ in statistics]
    return float(np.sqrt(np.average(variances, weights=degrees_of_freedom)))


def load_chapters(data_directory: Path) -> dict[SessionKey, list[Samples]]:
    """Return the first clips of every chapter in chapters.csv, held out or not."""
    rows = [
        *open_data.list_speech_rows(data_directory, "chapters.csv", held_out=False),
        *open_data.list_speech_rows(data_directory, "chapters.csv", held_out=True),
    ]
    return load_sessions(data_directory, rows, _CLIPS_PER_CHAPTER)


def main() -> None:
    """Print each marker's standard deviations, and its shift under the large change and each degradation."""
    data_directory = create_argument_parser(__doc__).parse_args().data
    sessions = list(load_sessions(data_directory, open_data.list_calibration_speech_rows(data_directory)).values())

    def measure_sessions(transform: Callable[[Samples, int], Samples]) -> list[SegmentTable]:
        return [_build_segment_table([transform(clip, seed) for clip in clips]) for seed, clips in enumerate(sessions)]

    clean_tables = measure_sessions(DEGRADATIONS["quiet"])
    variants = {
        "large change": measure_sessions(lambda clip, _: LARGE_CHANGE.apply(clip)),
        **{name: measure_sessions(DEGRADATIONS[name]) for name in ("highway", "office", "depot", "compressed")},
        "large change, office": measure_sessions(
            lambda clip, seed: DEGRADATIONS["office"](LARGE_CHANGE.apply(clip), seed)
        ),
    }
    chapters = {key: _build_segment_table(clips) for key, clips in load_chapters(data_directory).items()}
    print(f"The large change is {-100 * log(LARGE_CHANGE.tempo):.1f} in tempo and {LARGE_CHANGE.semitones} in pitch.")
    for name, marker in {"TEMPO": TEMPO, "PITCH": PITCH, "SYLLABLE_TEMPO": SYLLABLE_TEMPO}.items():
        print(
            f"{name}: standard deviation {estimate_within_session_std(marker, clean_tables):.3g} over one second, "
            f"{estimate_between_day_std(marker, chapters):.3g} between days"
        )
        for variant, tables in variants.items():
            shifts = [
                _compute_marker_mean(marker, table) - _compute_marker_mean(marker, clean_table)
                for table, clean_table in zip(tables, clean_tables, strict=True)
            ]
            print(f"  {variant}: mean shift {np.nanmean(shifts):.2f}, standard deviation {np.nanstd(shifts):.2f}")


if __name__ == "__main__":
    main()
