"""The `Detector`: audio in, a reading out."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import xxhash

from sobervoice.audio.channel_selection import SeveralVoicesError
from sobervoice.audio.loading import AudioSource, buffer_if_pipe, get_audio_name, read_audio_blocks, validate_channel
from sobervoice.audio.samples import RATE_HZ, Samples
from sobervoice.audio.segmenter import Segment, segment_audio
from sobervoice.detection.backends.own_baseline import OwnBaselineBackend
from sobervoice.detection.backends.protocol import Backend
from sobervoice.detection.backends.trained import TrainedBackend
from sobervoice.detection.decay import TimeDecay
from sobervoice.detection.decision import compute_decision
from sobervoice.detection.duplicates import extract_audio_fingerprint
from sobervoice.detection.enrolled_speaker import EnrolledSpeaker
from sobervoice.detection.enrolment import MeasuredRecording, Refusal, extend_profile, warn_of_refusal
from sobervoice.detection.labels import LabelDefinition
from sobervoice.detection.matching import extract_template_bytes
from sobervoice.detection.profile import Profile, Sitting, list_indexed_segments
from sobervoice.detection.prompts import normalize_prompts
from sobervoice.detection.reading import Reading, SegmentScore
from sobervoice.detection.reasons import build_reading, to_finite_or_none
from sobervoice.detection.recording_days import Days, resolve_recording_days
from sobervoice.detection.replay import extract_replay_signature
from sobervoice.detection.segment_table import MODEL_OUTPUTS, SegmentMeasurements, SegmentTable, extract_common_columns
from sobervoice.detection.verification import extract_speaker_embedding
from sobervoice.errors import AudioError, SobervoiceError
from sobervoice.features import voiceprint
from sobervoice.features.cached_audio import CachedAudio, Traits
from sobervoice.io.files import PathLike

BUILTIN = "builtin"

_MAX_SIGNATURE_SAMPLES = 10 * RATE_HZ


@dataclass(frozen=True)
class RecordingMeasurements:
    """The segment table of one recording."""

    segments: SegmentTable
    digest: str  # Of its samples.
    channel: int | None  # The channel that was given, or that was selected as the enrolled speaker's.
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Detector:
    """Turns audio into readings. Get one from `load`, `builtin` or `sobervoice.train`.

    Examples:
        >>> Detector.builtin().detect([0.0] * 16_000, sample_rate=16_000).reason_code
        'no_speech'
    """

    backend: Backend
    budget: float | None = None  # A false-alarm budget that overrides the backend's.
    verify_speaker: bool = True

    def __post_init__(self) -> None:
        if self.budget is not None and not (isinstance(self.budget, float) and 1e-4 <= self.budget < 0.5):
            raise SobervoiceError(
                f"The false-alarm budget is {self.budget!r}; give a share from 0.0001 to 0.49, such as 0.01 for 1 %."
            )

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Open the directory at `path` that `train` wrote, in this or any earlier format. Nothing in it is executed."""
        from sobervoice.detection.storage.detector_directory import load_trained_backend

        return cls(load_trained_backend(path))

    @classmethod
    def builtin(cls) -> Self:
        """Return the detector of change from a person's own baseline. It needs a profile and no training."""
        return cls(OwnBaselineBackend())

    @classmethod
    def of(
        cls, detector: Detector | PathLike | None, false_alarms: float | None = None, *, verify_speaker: bool = True
    ) -> Detector:
        """Return a detector with the given settings.

        Args:
            detector: A detector, the directory of a saved one, or None or "builtin" for the built-in one.
            false_alarms: The share of negative cases that may get `signs`, overriding the detector's budget.
            verify_speaker: False treats every voice as the enrolled speaker's, and needs no speaker model.
        """
        if not isinstance(detector, Detector):
            is_builtin = detector is None or (os.fspath(detector) == BUILTIN and not os.path.isdir(BUILTIN))  # noqa: PTH112
            detector = cls.builtin() if detector is None or is_builtin else cls.load(detector)
        budget = detector.budget if false_alarms is None else false_alarms
        return cls(detector.backend, budget, detector.verify_speaker and verify_speaker)

    @property
    def state(self) -> str:
        """The name of the state that it detects."""
        return self.backend.state

    @property
    def definition(self) -> LabelDefinition | None:
        """The meaning of a positive label in training; None for the built-in detector."""
        return self.backend.metadata.definition if isinstance(self.backend, TrainedBackend) else None

    @property
    def fingerprint(self) -> str:
        """An identifier that differs between detectors."""
        return self.backend.fingerprint

    @property
    def is_builtin(self) -> bool:
        """Whether it is the built-in detector."""
        return isinstance(self.backend, OwnBaselineBackend)

    @property
    def false_alarms(self) -> float:
        """The false-alarm budget in use: a share of negative cases or, in a stream, of hours."""
        return self.budget or self.backend.false_alarms

    @property
    def min_speech_s(self) -> float:
        """The speech that a verdict needs."""
        return self.backend.min_speech_s

    @property
    def min_profile_s(self) -> float:
        """The speech that enrolment needs."""
        return max(self.backend.min_profile_s, 1.0)

    def save(self, path: PathLike) -> None:
        """Write a trained detector to the directory at `path`."""
        from sobervoice.detection.storage.detector_directory import save_trained_backend

        save_trained_backend(self.backend, path)

    def detect(
        self,
        audio: AudioSource,
        sample_rate: float | None = None,
        *,
        profile: Profile | PathLike | None = None,
        traits: Traits | None = None,
        channel: int | None = None,
        segments: bool = False,
    ) -> Reading:
        """Return the reading of one recording.

        Args:
            audio: A path, an open binary file, or an array of samples.
            sample_rate: The rate of an array, in Hz.
            profile: The speaker's profile or its path. Only that speaker's speech then counts.
            traits: Such as `{"sex": "f"}`, for a network that is conditioned on them.
            channel: The channel to use, from 1; by default the one with speech, or with the enrolled speaker.
            segments: Add each segment's times and score to the reading.
        """
        options: dict[str, Any] = {"profile": profile, "traits": traits, "channel": channel, "segments": segments}
        return replace(self.detect_together([audio], sample_rate, **options), file=get_audio_name(audio))

    def detect_together(
        self,
        audios: Iterable[AudioSource],
        sample_rate: float | None = None,
        *,
        profile: Profile | PathLike | None = None,
        traits: Traits | None = None,
        channel: int | None = None,
        segments: bool = False,
    ) -> Reading:
        """Return one reading for `audios`, which are of one person at one time. See `detect` for the options."""
        speaker, audio_list = self.load_speaker(profile), normalize_audio_list(audios)
        recordings = [self.measure_recording(audio, speaker, sample_rate, traits, channel) for audio in audio_list]
        reading = self.classify_recordings(recordings, speaker, segments)
        return replace(reading, file=[get_audio_name(audio) for audio in audio_list])

    def enrol(
        self,
        audios: AudioSource | Iterable[AudioSource],
        sample_rate: float | None = None,
        *,
        profile: Profile | PathLike | None = None,
        traits: Traits | None = None,
        channel: int | None = None,
        day: Days = None,
        prompts: Iterable[str | None] | None = None,
        force: bool = False,
        on_refusal: Callable[[Refusal], object] = warn_of_refusal,
    ) -> Profile:
        """Return a profile from recordings of one person in their ordinary state, ideally from several days.

        Args:
            audios: The recordings, in the forms that `detect` takes.
            sample_rate: The rate of arrays, in Hz.
            profile: A profile to extend. It is copied, not changed.
            traits: As for `detect`.
            channel: As for `detect`.
            day: The recording day as a date or YYYY-MM-DD, once for all recordings or once for each. The default is
                each file's modification day, or today for an array or an open file.
            prompts: The text of each recording, or None. Check-ins draw from these; matched text needs none.
            force: Also add recordings that get `signs` against `profile`.
            on_refusal: Called for each recording that is left out; the default issues a warning.

        Raises:
            EnrolmentError: If no recording is usable, or there is too little speech.
        """
        existing_profile = None if profile is None else Profile.resolve(profile)
        recordings = self.measure_for_profile(
            normalize_audio_list(audios), sample_rate, traits=traits, channel=channel, day=day, prompts=prompts
        )
        changed_indices = set() if force or not existing_profile else self._find_changed(recordings, existing_profile)
        return extend_profile(
            existing_profile, recordings, self.fingerprint, self.min_profile_s, on_refusal, changed_indices
        )

    # The steps of the pipeline, which streams, batches, check-ins and studies share.

    def measure_for_profile(
        self,
        audios: Sequence[AudioSource],
        sample_rate: float | None = None,
        *,
        traits: Traits | None = None,
        channel: int | None = None,
        day: Days = None,
        prompts: Iterable[str | None] | None = None,
    ) -> list[MeasuredRecording]:
        """Measure each of `audios` in the form that a profile stores. See `enrol` for the options."""
        validate_channel(channel)
        names = [get_audio_name(audio) for audio in audios]
        days, prompt_list = resolve_recording_days(day, names), normalize_prompts(prompts, len(audios))
        recordings = []
        for audio, name, recording_day, prompt in zip(audios, names, days, prompt_list, strict=True):
            recording = MeasuredRecording(name, recording_day, prompt=prompt if self.verify_speaker else None)
            try:
                recordings.append(self._measure_recording_for_profile(recording, audio, sample_rate, traits, channel))
            except AudioError as error:
                recordings.append(replace(recording, error=error))
        return recordings

    def load_speaker(self, profile: Profile | PathLike | None) -> EnrolledSpeaker:
        """Return `profile` with this detector's outputs for each enrolled segment."""
        sittings = () if profile is None else Profile.resolve(profile).sittings
        segments = []
        for segment in list_indexed_segments(sittings):
            sitting = sittings[int(segment.values["sitting"])]
            embedding = segment.voiceprint if sitting.voiceprint_version == voiceprint.VERSION else b""
            values = self._rescore_enrolled(segment, sitting)
            segments.append(replace(segment, values=values, voiceprint=embedding, features={}))
        adapted_segments = list_indexed_segments(sittings, supervised=False)
        return EnrolledSpeaker.from_segments(segments, adapted_segments, verify=self.verify_speaker)

    def measure_segment(self, segment: CachedAudio, *, with_speaker_features: bool) -> SegmentMeasurements:
        """Measure `segment`; `with_speaker_features` adds its voiceprint, audio fingerprint and template."""
        values = extract_common_columns(segment.analysis)
        if not values["speech_s"]:
            return SegmentMeasurements(values)
        values |= self.backend.compute_outputs(segment)
        if not with_speaker_features:
            return SegmentMeasurements(values)
        return SegmentMeasurements(
            values,
            extract_speaker_embedding(segment).tobytes(),
            extract_audio_fingerprint(segment.analysis),
            template=extract_template_bytes(segment),
        )

    def tabulate_segments(
        self, segments: Iterable[Segment], speaker: EnrolledSpeaker, traits: Traits | None
    ) -> SegmentTable:
        """Return the table of `segments`, with their times, compared with `speaker`."""
        rows = [speaker.build_table([])]
        for segment in segments:
            sound = CachedAudio.from_samples(segment.samples, traits)
            row = speaker.build_table([self.measure_segment(sound, with_speaker_features=speaker.is_verifiable)])
            for column, offset in (
                ("start_s", 0),
                ("end_s", len(segment.samples)),
                ("time_s", sound.analysis.speech_end_index),
            ):
                row[column] = (segment.start_index + offset) / RATE_HZ
            rows.append(row)
        return np.concatenate(rows)

    def measure_recording(
        self,
        audio: AudioSource,
        speaker: EnrolledSpeaker,
        sample_rate: float | None = None,
        traits: Traits | None = None,
        channel: int | None = None,
    ) -> RecordingMeasurements:
        """Decode, segment and measure `audio`. Of channels with different voices, that of `speaker` is used."""
        audio, digest, notes = buffer_if_pipe(audio), xxhash.xxh3_128(), list[str]()
        try:
            segments = self._read_segments(audio, sample_rate, channel, digest, notes)
            table = self.tabulate_segments(segments, speaker, traits)
        except SeveralVoicesError as error:
            if not speaker.is_verifiable:
                raise
            channels = [self.measure_recording(audio, speaker, sample_rate, traits, index) for index in error.channels]
            return max(channels, key=_compute_target_evidence)
        return RecordingMeasurements(table, digest.hexdigest(), channel, tuple(notes))

    def classify_recordings(
        self, recordings: Sequence[RecordingMeasurements], speaker: EnrolledSpeaker, with_segments: bool = False
    ) -> Reading:
        """Return one reading for `recordings`. Identical recordings count once."""
        first_indices: dict[str, int] = {}
        for index, recording in enumerate(recordings):
            first_indices.setdefault(recording.digest, index)
        table = np.concatenate([recordings[index].segments for index in first_indices.values()])
        reading = self.classify_segments(table, speaker)
        notes = (*reading.notes, *dict.fromkeys(note for recording in recordings for note in recording.notes))
        if not with_segments:
            return replace(reading, notes=notes)
        recording_indices = [index for index in first_indices.values() for _ in recordings[index].segments]
        return replace(reading, notes=notes, segments=self._score_each_segment(table, speaker, recording_indices))

    def classify_segments(
        self, segments: SegmentTable, speaker: EnrolledSpeaker, decay: TimeDecay | None = None
    ) -> Reading:
        """Return the reading for the one-dimensional table `segments`; `decay` is for a stream."""
        decision = compute_decision(self.backend, segments, speaker, self.false_alarms, decay)
        return build_reading(self.backend, segments, speaker, decision)

    def _read_segments(
        self,
        audio: AudioSource,
        sample_rate: float | None,
        channel: int | None,
        digest: xxhash.xxh3_128,
        notes: list[str] | None = None,
    ) -> Iterable[Segment]:
        """Decode and segment `audio` lazily, updating `digest` with its samples and `notes` with decoding problems."""

        def hash_blocks() -> Iterator[Samples]:
            for block in read_audio_blocks(audio, sample_rate, channel=channel, notes=notes):
                digest.update(block.tobytes())
                yield block

        return segment_audio(hash_blocks(), self.backend.segmentation)

    def _measure_recording_for_profile(
        self,
        recording: MeasuredRecording,
        audio: AudioSource,
        sample_rate: float | None,
        traits: Traits | None,
        channel: int | None,
    ) -> MeasuredRecording:
        """Return `recording` with the measurements of `audio`. One with a prompt also gets a replay signature."""
        digest, segments, speech = xxhash.xxh3_128(), [], np.zeros(0, np.float32)
        speech_start = None
        for segment in self._read_segments(audio, sample_rate, channel, digest):
            measurements = self._measure_for_enrolment(CachedAudio.from_samples(segment.samples, traits))
            segments.append(replace(measurements, prompt=recording.prompt))
            if recording.prompt and measurements.speech_s:
                speech_start = segment.start_index if speech_start is None else speech_start
                # The pauses between segments keep their length.
                if (offset := segment.start_index - speech_start) < _MAX_SIGNATURE_SAMPLES:
                    speech = np.append(np.pad(speech, (0, max(0, offset - len(speech))))[:offset], segment.samples)
        signature = extract_replay_signature(speech) if len(speech) else b""
        return replace(recording, digest=digest.hexdigest(), segments=segments, replay_signature=signature)

    def _find_changed(self, recordings: Sequence[MeasuredRecording], profile: Profile) -> set[int]:
        """Return the indices of the `recordings` that get `signs` against `profile`, alone or by day."""
        speaker = self.load_speaker(profile)
        tables = [speaker.build_table(recording.segments) for recording in recordings]
        indices_by_day = defaultdict(list)
        for index, recording in enumerate(recordings):
            indices_by_day[recording.day].append(index)
        changed_indices = set()
        for indices in (*indices_by_day.values(), *([index] for index in range(len(recordings)))):
            table = np.concatenate([tables[index] for index in indices])
            if compute_decision(self.backend, table, speaker, self.false_alarms).verdict == "signs":
                changed_indices.update(indices)
        return changed_indices

    def _measure_for_enrolment(self, segment: CachedAudio) -> SegmentMeasurements:
        """Also keep the feature values, from which a retrained detector computes its own outputs."""
        measurements = self.measure_segment(segment, with_speaker_features=self.verify_speaker)
        feature_sets = self.backend.features.values() if measurements.speech_s else ()
        features = {feature_set.key: segment.get_features(feature_set).tobytes() for feature_set in feature_sets}
        return replace(measurements, features=features)

    def _rescore_enrolled(self, segment: SegmentMeasurements, sitting: Sitting) -> dict[str, float]:
        """Return the values of `segment` with this detector's outputs, or with NaN if they cannot be computed."""
        keys = {feature_set.key for feature_set in self.backend.features.values()}
        if keys and keys <= segment.features.keys():
            stored_sound = CachedAudio.from_samples(np.zeros(0, np.float32))
            stored_sound.measurements = {key: np.frombuffer(segment.features[key], np.float32) for key in keys}
            return {**segment.values, **self.backend.compute_outputs(stored_sound)}
        if sitting.scored_by == self.fingerprint:
            return dict(segment.values)
        return {**segment.values, **dict.fromkeys(MODEL_OUTPUTS, np.nan)}

    def _score_each_segment(
        self, table: SegmentTable, speaker: EnrolledSpeaker, recording_indices: Sequence[int]
    ) -> tuple[SegmentScore, ...]:
        scores = compute_decision(self.backend, table[:, None], speaker, self.false_alarms).score
        reason_codes = compute_decision(self.backend, table, speaker, self.false_alarms).segment_reason_codes.tolist()
        return tuple(
            SegmentScore(float(row["start_s"]), float(row["end_s"]), to_finite_or_none(score), code or None, index)
            for row, score, code, index in zip(table, scores, reason_codes, recording_indices, strict=True)
        )


def normalize_audio_list(audios: AudioSource | Iterable[AudioSource]) -> list[AudioSource]:
    """Return `audios`, which is one recording or several, as a non-empty list of recordings."""
    is_single = isinstance(audios, str | os.PathLike) or hasattr(audios, "read") or hasattr(audios, "shape")
    items: list[Any] = [audios] if is_single or not isinstance(audios, Iterable) else list(audios)
    if not items:
        raise SobervoiceError("No recordings were given; give at least one.")
    return [items] if isinstance(items[0], float | int | np.number) else items


def _compute_target_evidence(recording: RecordingMeasurements) -> float:
    """Return the speech duration of `recording`, weighted by its positive verification margins."""
    return float(np.nansum(recording.segments["speech_s"] * recording.segments["verification_margin"].clip(min=0)))
