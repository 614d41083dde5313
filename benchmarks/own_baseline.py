"""Evaluate the built-in detector in rooms, on other days and on trips. None of this speech is intoxicated.

The speakers of everyday.csv are held out: they set no weight or threshold. Each enrols ten clips and is tested on the
other ten, and then the halves swap. `python -m benchmarks.speaker` evaluates speaker verification.
"""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import soundfile

from benchmarks.degradations import DEGRADATIONS
from benchmarks.harness import create_argument_parser
from benchmarks.marker_scales import estimate_between_day_std, load_chapters
from benchmarks.sessions import load_sessions, measure_clips
from scripts import open_data
from scripts.prosody_change import LARGE_CHANGE, SMALL_CHANGE, ProsodyChange
from sobervoice import Detector, Monitor, Profile, Reading, Utterance
from sobervoice.audio.samples import RATE_HZ, Samples
from sobervoice.data.cabin.cabin import Cabin
from sobervoice.detection.backends.own_baseline import PITCH, TEMPO, OwnBaselineBackend
from sobervoice.detection.profile import Sitting
from sobervoice.detection.segment_table import SegmentMeasurements, build_segment_table
from sobervoice.features import voiceprint

CHANGES = {"small change": SMALL_CHANGE, "large change": LARGE_CHANGE, "raised 2 semitones": ProsodyChange(1.0, 2.0)}
CONDITIONS_BY_CHANGE = {
    "unchanged": tuple(DEGRADATIONS),
    "small change": ("quiet", "office", "highway"),
    "large change": ("quiet", "office", "highway"),
    "raised 2 semitones": ("quiet",),
}
TRIP_CONDITION = "city+music10+passenger"
HALVES = (slice(0, 10), slice(10, 20))

type Outcomes = Iterator[tuple[str, str]]  # a test case, and its reason code or verdict


def _build_profile(segments: Sequence[SegmentMeasurements]) -> Profile:
    return Profile(sittings=(Sitting(id="1", day="", voiceprint_version=voiceprint.VERSION, segments=tuple(segments)),))


def _get_outcome(reading: Reading) -> str:
    return reading.reason_code or reading.verdict


def _classify_segments(
    detector: Detector, enrolment: Sequence[SegmentMeasurements], segments: Sequence[SegmentMeasurements]
) -> str:
    enrolled_speaker = detector.load_speaker(_build_profile(enrolment))
    return _get_outcome(detector.classify_segments(enrolled_speaker.build_table(segments), enrolled_speaker))


def _monitor_trip(
    cabin: Cabin, enrolment: Sequence[SegmentMeasurements], utterances: Sequence[Utterance]
) -> dict[str, str]:
    """Return the live outcome (`signs` if any reading has it, else the last reading's) and that of the summary."""
    monitor = Monitor(profile=_build_profile(enrolment))
    blocks = cabin.trip(utterances, TRIP_CONDITION).blocks()
    readings = [reading for block in blocks for reading in monitor.push(block)] + monitor.finish()
    live_outcome = "signs" if "signs" in map(_get_outcome, readings) else _get_outcome(readings[-1])
    return {"a trip with a passenger and songs": live_outcome, "that trip's summary": _get_outcome(monitor.summary())}


def _write_utterances(clips: Sequence[Samples], speaker: str, name: str, output_directory: Path) -> list[Utterance]:
    paths = [output_directory / f"{speaker}-{name}-{index}.wav" for index in range(len(clips))]
    for path, samples in zip(paths, clips, strict=True):
        soundfile.write(path, samples, RATE_HZ, "FLOAT")
    return [Utterance(path.name, path, speaker) for path in paths]


def evaluate_same_session(data_directory: Path, max_speaker_count: int | None, temporary_directory: Path) -> Outcomes:
    """Test each half of a speaker's clips, changed and degraded, against a profile of the other half."""
    rows = open_data.list_speech_rows(data_directory, "everyday.csv", held_out=True)
    for track in open_data.list_sound_rows(data_directory, "music", held_out=True):
        if track["content"] == "song":
            (temporary_directory / Path(track["path"]).name).symlink_to((data_directory / track["path"]).resolve())
    passengers = [Utterance(row["path"], (data_directory / row["path"]).resolve(), row["speaker"]) for row in rows]
    cabin = Cabin(music=temporary_directory).select_for_testing(()).among(passengers)
    sessions = list(load_sessions(data_directory, rows).items())[:max_speaker_count]
    for seed, ((speaker, _), clips) in enumerate(sessions):
        enrolments = [measure_clips(clips[half], with_speaker_features=True) for half in HALVES]
        for name, conditions in CONDITIONS_BY_CHANGE.items():
            changed_clips = [CHANGES[name].apply(clip) for clip in clips] if name in CHANGES else clips
            for enrolment, half in zip(enrolments, reversed(HALVES), strict=True):
                for condition in conditions:
                    degraded_clips = [DEGRADATIONS[condition](clip, seed) for clip in changed_clips[half]]
                    segments = measure_clips(degraded_clips, with_speaker_features=True)
                    yield f"{name}, {condition}", _classify_segments(Detector.builtin(), enrolment, segments)
                if name in ("unchanged", "large change"):
                    file_label = f"{name}-{half.start}"
                    utterances = _write_utterances(changed_clips[half], speaker, file_label, temporary_directory)
                    for case, outcome in _monitor_trip(cabin, enrolment, utterances).items():
                        yield f"{name}, {case}", outcome


def evaluate_other_chapters(data_directory: Path, max_speaker_count: int | None) -> Outcomes:
    """Test each chapter against profiles of the speaker's other chapters, without speaker verification.

    The between-day variation is estimated from the other speakers only.
    """
    chapters = dict(list(load_chapters(data_directory).items())[: max_speaker_count and 3 * max_speaker_count])
    thirds = {key: [measure_clips(clips[index::3]) for index in range(3)] for key, clips in chapters.items()}
    segments_by_chapter = {key: [segment for third in parts for segment in third] for key, parts in thirds.items()}
    tables = {
        key: build_segment_table([segment.values for segment in segments])
        for key, segments in segments_by_chapter.items()
    }
    for key, clips in chapters.items():
        speaker = key[0]
        other_speakers = {other_key: table for other_key, table in tables.items() if other_key[0] != speaker}
        markers = (
            replace(marker, between_day_std=estimate_between_day_std(marker, other_speakers))
            for marker in (TEMPO, PITCH)
        )
        detector = Detector(OwnBaselineBackend(*markers), verify_speaker=False)
        trials_by_change = {"unchanged": thirds[key]} | {
            name: [measure_clips(list(map(CHANGES[name].apply, clips[index::3]))) for index in range(2)]
            for name in ("small change", "large change")
        }
        for enrolment_key, enrolment in segments_by_chapter.items():
            if enrolment_key == key or enrolment_key[0] != speaker:
                continue
            for name, trials in trials_by_change.items():
                for segments in trials:
                    yield f"{name}, another chapter", _classify_segments(detector, enrolment, segments)


def main() -> None:
    """Print the share of each outcome in each test case."""
    arguments = create_argument_parser(__doc__, with_quick=True).parse_args()
    max_speaker_count = 3 if arguments.quick else None
    counts_by_case: dict[str, Counter[str]] = defaultdict(Counter)
    with tempfile.TemporaryDirectory() as temporary_name:
        for case, outcome in (
            *evaluate_same_session(arguments.data, max_speaker_count, Path(temporary_name)),
            *evaluate_other_chapters(arguments.data, max_speaker_count),
        ):
            counts_by_case[case][outcome] += 1
    print("| Test speech | Cases | `signs` | `no_signs` | No clear change | Gated |\n|---|---|---|---|---|---|")
    for case, counts in counts_by_case.items():
        total = counts.total()
        shares = [f"{100 * counts.pop(name, 0) / total:.0f} %" for name in ("signs", "no_signs", "between_thresholds")]
        gated_shares = ", ".join(f"{100 * count / total:.0f} % `{code}`" for code, count in counts.most_common())
        print(f"| {case} | {total} |", " | ".join(shares), f"| {gated_shares} |")


if __name__ == "__main__":
    main()
