"""`sobervoice detect` and `sobervoice enrol`."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from sobervoice.audio.discovery import scan_audio_directory
from sobervoice.audio.loading import is_pipe, validate_channel
from sobervoice.detection.detector import Detector, RecordingMeasurements, normalize_audio_list
from sobervoice.detection.enrolled_speaker import EnrolledSpeaker
from sobervoice.detection.enrolment import Refusal, warn_of_refusal
from sobervoice.detection.profile import PROFILE_FILE, Profile
from sobervoice.detection.reading import Reading, Unreadable
from sobervoice.detection.recording_days import Days
from sobervoice.errors import AudioError, SobervoiceError
from sobervoice.features.cached_audio import Traits
from sobervoice.io.files import PathLike
from sobervoice.io.locks import lock_file
from sobervoice.parallel import ComputeConfig, map_recordings


def detect(
    audio: PathLike | Iterable[PathLike],
    *,
    detector: Detector | PathLike | None = None,
    profile: Profile | PathLike | None = None,
    together: bool = False,
    false_alarms: float | None = None,
    verify_speaker: bool = True,
    channel: int | None = None,
    segments: bool = False,
    traits: Traits | None = None,
    jobs: int | None = None,
    cluster: str | None = None,
    cache: bool = True,
) -> Iterator[Reading | Unreadable]:
    """Yield a reading for each file. A file that cannot be read gives an `Unreadable` and does not stop the others.

    Args:
        audio: Files, or directories of them. For arrays, use `Detector.detect`.
        detector: A detector or its directory; by default the built-in one.
        profile: The speaker's profile or its file. Only that person's speech then counts.
        together: Give one reading for all files, which are of one person at one time.
        false_alarms: The share of negative cases that may get `signs`; by default the detector's budget.
        verify_speaker: False treats every voice as the enrolled speaker's.
        channel: The channel to use, counted from 1; by default the one with speech, or with the enrolled speaker.
        segments: Add each segment's times and score to the reading.
        traits: For a network that is conditioned on them.
        jobs: The number of processes; None for every core.
        cluster: The address of a Dask scheduler to run on.
        cache: Has no effect, since detection never stores what it measures.

    Examples:
        >>> from importlib.resources import files
        >>> clip = files("sobervoice.workflows") / "demo_corpus" / "voice01" / "day1-01.opus"
        >>> [reading.reason_code for reading in detect(clip)]
        ['no_profile']
    """
    validate_channel(channel)
    compute = ComputeConfig(jobs, cluster, cache=cache)
    detector = Detector.of(detector, false_alarms, verify_speaker=verify_speaker)
    paths, notes = _expand_directories(audio)
    speaker = detector.load_speaker(profile)
    if any(map(is_pipe, paths)):  # A pipe, such as /dev/stdin, is open only in this process.
        compute = ComputeConfig(jobs=1)
    measure = partial(detector.measure_recording, speaker=speaker, traits=traits, channel=channel)
    absolute_paths = [str(Path(path).absolute()) for path in paths]
    outcomes = zip(paths, absolute_paths, map_recordings(measure, absolute_paths, compute, "Listening"), strict=True)
    return _classify_outcomes(detector, speaker, outcomes, together, segments, notes)


def _classify_outcomes(
    detector: Detector,
    speaker: EnrolledSpeaker,
    outcomes: Iterable[tuple[str, str, RecordingMeasurements | AudioError]],
    together: bool,
    with_segments: bool,
    notes: Sequence[str],
) -> Iterator[Reading | Unreadable]:
    """Yield the results for `outcomes`, which name each file as it was given. The first reading carries `notes`."""

    def classify_recordings(recordings: Sequence[RecordingMeasurements], file: str | list[str | None]) -> Reading:
        nonlocal notes
        reading = detector.classify_recordings(recordings, speaker, with_segments)
        reading, notes = replace(reading, file=file, notes=(*notes, *reading.notes)), ()
        return reading

    pending_paths: list[str | None] = []
    pending_recordings = []
    for path, absolute_path, outcome in outcomes:
        if isinstance(outcome, AudioError):
            yield Unreadable(path, str(outcome).replace(absolute_path, path, 1))
            continue
        recording = replace(outcome, notes=tuple(note.replace(absolute_path, path, 1) for note in outcome.notes))
        if together:
            pending_paths.append(path)
            pending_recordings.append(recording)
        else:
            yield classify_recordings([recording], path)
    if pending_recordings:
        yield classify_recordings(pending_recordings, pending_paths)


def enrol(
    audio: PathLike | Iterable[PathLike],
    out: PathLike | None = None,
    *,
    add: bool = False,
    replace: bool = False,
    detector: Detector | PathLike | None = None,
    verify_speaker: bool = True,
    channel: int | None = None,
    traits: Traits | None = None,
    day: Days = None,
    prompts: Iterable[str | None] | None = None,
    force: bool = False,
    on_refusal: Callable[[Refusal], object] = warn_of_refusal,
) -> Profile:
    """Make a profile from recordings of one person in their ordinary state.

    Args:
        audio: Files, or directories of them.
        out: The file to save it in. If a profile is there, `add` or `replace` must say what becomes of it.
        add: Add the recordings to that profile.
        replace: Replace that profile.
        detector: The detector that it is for; by default the built-in one.
        verify_speaker: False keeps no voiceprint. Detection then needs the same setting.
        channel: As for `detect`.
        traits: As for `detect`.
        day: When they were recorded: a date or YYYY-MM-DD, for all files or for each. By default it is each file's
            modification day.
        prompts: The text of each file, for check-ins.
        force: With `add`, also add recordings that get `signs` against the profile.
        on_refusal: Called for each recording that is left out; the default issues a warning.

    Examples:
        >>> from importlib.resources import files
        >>> voice = files("sobervoice.workflows") / "demo_corpus" / "voice01"
        >>> enrol(voice.glob("day1-*"), verify_speaker=False).clips
        12
    """
    if add and replace:
        raise SobervoiceError("--add keeps the profile and --replace starts it anew; give only one.")
    resolved_detector = Detector.of(detector, verify_speaker=verify_speaker)
    paths, notes = _expand_directories(audio)

    def extend_profile(existing_profile: Profile | None) -> Profile:
        for note in notes:
            on_refusal(Refusal(-1, None, "unreadable", note))
        return resolved_detector.enrol(
            paths,
            profile=existing_profile,
            traits=traits,
            channel=channel,
            day=day,
            prompts=prompts,
            force=force,
            on_refusal=on_refusal,
        )

    if out is None:
        return extend_profile(None)
    PROFILE_FILE.check_target(out, paths)
    with lock_file(out):
        exists = Path(out).is_file() and Path(out).stat().st_size > 0
        if exists and not (add or replace):
            raise SobervoiceError(f"{out} is a profile already; give --add to add to it, or --replace to start anew.")
        profile = extend_profile(Profile.load(out) if exists and add else None)
        profile.save(out)
    return profile


def _expand_directories(audio: PathLike | Iterable[PathLike]) -> tuple[list[str], list[str]]:
    """Return the paths of the recordings in `audio`, and notes on the files that directories' listings left out.

    A directory without recordings stays in the list, so that it is reported as unreadable.
    """
    paths, notes = [], []
    for source in normalize_audio_list(audio):
        if not isinstance(source, str | os.PathLike):
            raise SobervoiceError("Give paths of recordings; for samples or an open file, use `Detector.detect`.")
        path = os.fspath(source)
        listing = scan_audio_directory(Path(path)) if os.path.isdir(path) else None  # noqa: PTH112
        paths += list(map(str, listing.recordings)) if listing and listing.recordings else [path]
        notes += [listing.note] if listing and listing.note else []
    return paths, notes
