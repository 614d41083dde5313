"""Evaluate speaker verification on held-out speakers, who set no weight or threshold.

A profile is ten clean clips, and a trial five others. Non-target speakers are all those of the same sex and corpus.
"""

import csv
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import batched, chain
from pathlib import Path

import numpy as np

from benchmarks.degradations import DEGRADATIONS
from benchmarks.harness import create_argument_parser
from benchmarks.sessions import BUILTIN_DETECTOR, SessionKey, load_sessions, measure_clips
from benchmarks.tasks import write_simulated_corpus
from scripts import open_data
from scripts.prosody_change import LARGE_CHANGE
from sobervoice import Detector, train
from sobervoice.audio.loading import load_audio
from sobervoice.audio.samples import RATE_HZ, Samples
from sobervoice.data.cabin.clip import compute_mean_square
from sobervoice.detection.decay import TimeDecay
from sobervoice.detection.decision import compute_decision
from sobervoice.detection.enrolled_speaker import EnrolledSpeaker
from sobervoice.detection.enrolment import EnrolmentError
from sobervoice.detection.segment_table import SegmentMeasurements
from sobervoice.io.digests import derive_seed

ENROLMENT_CLIP_COUNT = 10
TRIAL_CLIP_COUNT = 5
STREAM_DURATION_S = 300
SEGMENT_INTERVAL_S = 3
QUALITY_REASON_CODES = ("noise", "room", "clipped", "band", "already_enrolled", "too_little_speech")


def run_trials(
    detector: Detector, data_directory: Path, rows: list[open_data.Row], conditions: list[str], enrol_all_sessions: bool
) -> Iterator[tuple[str, bool, str | None]]:
    """Yield each trial's test case, whether it is of the target speaker, and its reason code.

    Each speaker enrols their first session or, if `enrol_all_sessions`, every session in turn.
    """
    sex_by_speaker = {row["speaker"]: row["sex"] for row in rows}
    rows = sorted(rows, key=lambda row: (row.get("session", ""), derive_seed(row["path"])))
    sessions = load_sessions(data_directory, rows)
    first_session_by_speaker = dict(reversed(sessions.keys()))
    tracks = open_data.list_sound_rows(data_directory, "music", held_out=True)
    song_paths = [data_directory / track["path"] for track in tracks if track["content"] == "song"]

    def apply_condition(samples: Samples, condition: str, seed: int) -> Samples:
        if condition == "song":  # at an SNR of 10 dB
            song = np.resize(load_audio(song_paths[seed % len(song_paths)], start_s=20, end_s=28), len(samples))
            return samples + song * float(compute_mean_square(samples) / compute_mean_square(song) / 10) ** 0.5
        return LARGE_CHANGE.apply(samples) if condition == "large change" else DEGRADATIONS[condition](samples, seed)

    @cache
    def measure_trials(key: SessionKey, condition: str, first_clip_index: int) -> list[list[SegmentMeasurements]]:
        clips = sessions[key][first_clip_index:][: 2 * TRIAL_CLIP_COUNT]
        clips = [apply_condition(clip, condition, derive_seed(key) % 1000) for clip in clips]
        return [
            measure_clips(batch, with_speaker_features=True, detector=detector)
            for batch in batched(clips, TRIAL_CLIP_COUNT, strict=False)
            if len(batch) == TRIAL_CLIP_COUNT
        ]

    for speaker, session in sessions if enrol_all_sessions else first_session_by_speaker.items():
        enrolment_clips = sessions[speaker, session][:ENROLMENT_CLIP_COUNT]
        try:
            profile = detector.enrol(enrolment_clips, RATE_HZ, on_refusal=lambda _: None)
        except EnrolmentError:
            yield "enrolment", True, "other_voice"
            continue
        yield "enrolment", True, None
        enrolled_speaker = detector.load_speaker(profile)
        for key in sessions:
            trial_speaker, trial_session = key
            if sex_by_speaker[trial_speaker] != sex_by_speaker[speaker]:
                continue
            is_target = trial_speaker == speaker
            is_other_session = trial_session != (session if is_target else first_session_by_speaker[trial_speaker])
            for condition in ["quiet"] if is_other_session else conditions:
                for segments in measure_trials(key, condition, 0 if is_other_session else ENROLMENT_CLIP_COUNT):
                    reading = detector.classify_segments(enrolled_speaker.build_table(segments), enrolled_speaker)
                    yield "another session" if is_other_session else condition, is_target, reading.reason_code
            if is_target or is_other_session:
                continue
            if segments := list(chain(*measure_trials(key, "quiet", ENROLMENT_CLIP_COUNT))):
                for reason_code in _simulate_stream(detector, segments, enrolled_speaker):
                    yield "passenger's stream", False, reason_code


def _simulate_stream(
    detector: Detector, segments: list[SegmentMeasurements], enrolled_speaker: EnrolledSpeaker
) -> list[str]:
    """Loop `segments` for five minutes, and return the reason code at every tenth segment."""
    table = np.resize(enrolled_speaker.build_table(segments), STREAM_DURATION_S // SEGMENT_INTERVAL_S)
    table["time_s"] = SEGMENT_INTERVAL_S * np.arange(len(table))
    times_s = table["time_s"][4::10]
    tables = np.tile(table, (len(times_s), 1))
    decision = compute_decision(detector.backend, tables, enrolled_speaker, detector.false_alarms, TimeDecay(times_s))
    return decision.reason_code.tolist()


def _train_detector(recipe: str, data_directory: Path, output_directory: Path) -> Detector:
    """Train `recipe` on four clips of each training speaker of the simulated task."""
    manifest = write_simulated_corpus(data_directory, output_directory, {"train": 4}).drop(columns="split")
    return train(manifest, output_directory / recipe, recipe=recipe, positive="changed")


def _read_acted_rows(manifest_path: Path, neutral_label: str) -> list[open_data.Row]:
    """Return the manifest's rows, with the neutral clips as the first session and all others as the second."""
    with manifest_path.open(encoding="utf-8") as manifest_file:
        return [row | {"session": str(row["label"] != neutral_label)} for row in csv.DictReader(manifest_file)]


def _format_share(reason_codes: list[str | None], counted_codes: tuple[str | None, ...]) -> str:
    if not reason_codes:
        return ""
    return f"{sum(code in counted_codes for code in reason_codes) / len(reason_codes):.1%} of {len(reason_codes)}"


def print_error_rates(detector: Detector, data_directory: Path) -> None:
    """Print the false rejection and false acceptance rates of `detector` by corpus and test case."""
    conditions = ["quiet", "highway"]
    if detector.is_builtin:
        conditions = ["quiet", "large change", "office", "depot", "song", "highway"]
    corpora = {
        "speechocean762": (open_data.list_speech_rows(data_directory, "everyday.csv", held_out=True), conditions),
        "LibriSpeech": (open_data.list_speech_rows(data_directory, "chapters.csv", held_out=True), ["quiet"]),
    }
    if detector.is_builtin:
        sad_rows = _read_acted_rows(data_directory / "sad.csv", "even")
        intensity_rows = _read_acted_rows(data_directory / "intensity.csv", "normal")
        neutral_rows = [row for row in sad_rows if row["label"] == "even"]
        strong_rows = [row for row in intensity_rows if row["label"] == "strong"]
        corpora |= {
            "RAVDESS, then sad": (sad_rows, ["quiet"]),
            "RAVDESS, then strong emotions": (neutral_rows + strong_rows, []),
            "EmoDB, then bored": (_read_acted_rows(data_directory / "bored.csv", "neutral"), ["quiet"]),
        }
    print("| Corpus | Case | Target: `other_voice` | Target: another gate | Non-target: accepted |")
    print("|---|---|---|---|---|")
    for corpus_name, (rows, conditions) in corpora.items():
        codes_by_case: dict[str, dict[bool, list[str | None]]] = defaultdict(lambda: defaultdict(list))
        enrol_all_sessions = corpus_name == "LibriSpeech"
        for case, is_target, reason_code in run_trials(detector, data_directory, rows, conditions, enrol_all_sessions):
            codes_by_case[case][is_target].append(reason_code or None)
        for case, codes in codes_by_case.items():
            rejected = _format_share(codes[True], ("other_voice",))
            gated = _format_share(codes[True], QUALITY_REASON_CODES)
            accepted = _format_share(codes[False], (None, "between_thresholds"))
            print(f"| {corpus_name} | {case} | {rejected} | {gated} | {accepted} |", flush=True)


def main() -> None:
    """Evaluate the built-in detector, or one trained from --recipe."""
    parser = create_argument_parser(__doc__)
    parser.add_argument("--recipe", help="train this recipe, and test it instead of the built-in detector")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_name:
        detector = BUILTIN_DETECTOR
        if arguments.recipe:
            detector = _train_detector(arguments.recipe, arguments.data, Path(temporary_name))
        print_error_rates(detector, arguments.data)


if __name__ == "__main__":
    main()
