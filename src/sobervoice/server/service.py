"""The detection and enrolment behind the routes. These calls block, so they run in a thread pool."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date

from sobervoice.audio.loading import read_audio_blocks
from sobervoice.audio.samples import RATE_HZ
from sobervoice.detection.detector import Detector, RecordingMeasurements
from sobervoice.detection.enrolled_speaker import EnrolledSpeaker
from sobervoice.detection.enrolment import EnrolmentError, Refusal
from sobervoice.detection.monitor import Monitor
from sobervoice.detection.profile import Profile
from sobervoice.detection.reading import Reading
from sobervoice.errors import AudioError
from sobervoice.server.limits import Limits, RequestError
from sobervoice.server.metrics import Metrics, format_current_time
from sobervoice.server.profiles import ProfileStore
from sobervoice.server.schemas import (
    DetectQuery,
    Enrolment,
    EnrolQuery,
    FileError,
    ServedReading,
    SkippedFile,
    StreamQuery,
)
from sobervoice.server.tokens import AccessCheck
from sobervoice.server.uploads import Upload

_UNNAMED_FILE_PREFIX = re.compile(r"^(The audio|Recording \d+): ")  # How the library's errors refer to a file object.


@dataclass(frozen=True)
class DetectionService:
    """Applies `detector` to uploads and streams, with the profiles in `store`."""

    detector: Detector
    store: ProfileStore
    limits: Limits
    metrics: Metrics

    def create_monitor(self, query: StreamQuery) -> Monitor:
        """Return a monitor for the profile and sample rate in `query`."""
        return Monitor(self.detector, profile=self._load_profile(query.profile), sample_rate=query.rate)

    def classify_uploads(
        self, uploads: Sequence[Upload], query: DetectQuery, check_access: AccessCheck
    ) -> list[ServedReading | FileError]:
        """Return a reading or an error for each upload. With `query.together`, one reading follows the errors.

        `check_access` is called before each file is scored, and before the results are returned.
        """
        check_access()
        speaker = self.detector.load_speaker(self._load_profile(query.profile))

        def create_reading(
            recordings: list[RecordingMeasurements], file: str | list[str | None] | None
        ) -> ServedReading:
            reading = self.detector.classify_recordings(recordings, speaker, query.segments)
            return self.annotate_reading(replace(reading, file=file), query.profile or None)

        results: list[ServedReading | FileError] = []
        pooled_recordings, pooled_names = [], []
        for upload, decode_error in zip(uploads, self.find_decode_errors(uploads, query.channel), strict=True):
            check_access()
            recording = decode_error or self._measure_upload(upload, speaker, query.channel)
            if isinstance(recording, AudioError):
                results.append(FileError(file=upload.name, error=format_error(recording)))
            elif query.together:
                pooled_recordings.append(recording)
                pooled_names.append(upload.name)
            else:
                results.append(create_reading([recording], upload.name))
        if pooled_recordings:
            results.append(create_reading(pooled_recordings, pooled_names))
        check_access()
        return results

    def enrol_uploads(
        self, uploads: Sequence[Upload], name: str, query: EnrolQuery, check_access: AccessCheck
    ) -> Enrolment:
        """Enrol the usable `uploads` in the profile `name`, and list the others as skipped.

        `check_access` is called under the profile's lock, so that a profile deleted meanwhile is not recreated.
        """
        readable_uploads: list[Upload] = []
        skipped_files: list[SkippedFile] = []
        for upload, decode_error in zip(uploads, self.find_decode_errors(uploads, query.channel), strict=True):
            if decode_error:
                message = format_error(decode_error)
                skipped_files.append(SkippedFile(file=upload.name, error=message, reason_code="unreadable"))
            else:
                readable_uploads.append(upload)
        default_day = date.today().isoformat() if query.day is None else query.day

        def record_refusal(refusal: Refusal) -> None:
            file, message = readable_uploads[refusal.index].name, format_error(refusal.error)
            skipped_files.append(SkippedFile(file=file, error=message, reason_code=refusal.reason_code))

        def extend_profile(profile: Profile | None) -> Profile:
            check_access()
            if not readable_uploads:
                raise EnrolmentError("No recording can be read.")
            profile = self.detector.enrol(
                [upload.content for upload in readable_uploads],
                profile=profile,
                channel=query.channel,
                day=[upload.fields.get("day", default_day) for upload in readable_uploads],
                prompts=[upload.fields.get("prompt", "").strip() or None for upload in readable_uploads],
                force=query.force,
                on_refusal=record_refusal,
            )
            return drop_learnt_sittings(profile, self.limits.profile_clips)

        try:
            summary = self.store.update_profile(name, extend_profile, extend=query.extend, replace=query.replace)
        except EnrolmentError as error:
            message = str(error)
            if _UNNAMED_FILE_PREFIX.match(message):  # Every file was refused, and this is the first file's error.
                record_refusal(Refusal(0, None, error.reason_code, message))
                message = "No recording can be enrolled."
            skipped = [skipped_file.model_dump() for skipped_file in skipped_files]
            raise RequestError(422, message, reason_code=error.reason_code, skipped=skipped) from error
        return Enrolment(**dict(summary), skipped=skipped_files)

    def remove_sitting(self, name: str, sitting_id: str) -> None:
        """Remove the sitting `sitting_id` from the profile `name`, unless too little speech would remain."""
        with self.store.lock_existing_profile(name) as (stored_name, profile):
            if all(sitting.id != sitting_id for sitting in profile.sittings):
                raise RequestError(404, f"The profile has no sitting {sitting_id[:40]!r}; see GET /profiles.")
            remaining_s = sum(
                sitting.speech_s for sitting in profile.sittings if sitting.supervised and sitting.id != sitting_id
            )
            if remaining_s < self.detector.min_profile_s:
                raise RequestError(
                    409, "Too little speech would be left; add a sitting first, or delete the whole profile."
                )
            self.store.save_profile(stored_name, profile.without(sitting_id))

    def annotate_reading(self, reading: Reading, profile_name: str | None) -> ServedReading:
        """Return `reading` with the current time, `profile_name` and the detector's fingerprint."""
        fingerprint = self.detector.fingerprint
        return ServedReading(**vars(reading), time=format_current_time(), profile=profile_name, detector=fingerprint)

    def _load_profile(self, name: str | None) -> Profile | None:
        return self.store.load_profile(name) if name else None

    def _measure_upload(
        self, upload: Upload, speaker: EnrolledSpeaker, channel: int | None
    ) -> RecordingMeasurements | AudioError:
        try:
            return self.detector.measure_recording(upload.content, speaker, channel=channel)
        except AudioError as error:
            return error

    def find_decode_errors(self, uploads: Sequence[Upload], channel: int | None) -> list[AudioError | None]:
        """Return each upload's decoding error or None, and raise a 413 if their total duration exceeds the limit.

        Only decoding gives a file's true duration, and it is much faster than scoring.
        """
        errors: list[AudioError | None] = []
        total_s, limit_s = 0.0, self.limits.upload_audio_s
        for upload in uploads:
            try:
                for block in read_audio_blocks(upload.content, max_duration_s=limit_s, channel=channel or 1):
                    total_s += len(block) / RATE_HZ
                    if round(total_s, 2) > limit_s:
                        raise RequestError(413, f"Together longer than the limit of {limit_s:g} s; send fewer files.")
                errors.append(None)
            except AudioError as error:
                errors.append(error)
        self.metrics.audio_s.labels("upload").inc(total_s)
        return errors


def drop_learnt_sittings(profile: Profile, max_clip_count: int) -> Profile:
    """Return `profile` without as many of its oldest unsupervised sittings as `max_clip_count` requires."""
    for sitting in profile.sittings[:-1]:
        if profile.clips > max_clip_count and not sitting.supervised:
            profile = profile.without(sitting.id)
    return profile


def format_error(error: object) -> str:
    """Return the message of `error` with query parameters in place of command-line options."""
    message = re.sub(r"--channel (\d+)", r"channel=\1", str(error)).replace("--force", "force=true")
    message = message.replace("choose one, as with channel=", "send one alone, or give channel=")
    return _UNNAMED_FILE_PREFIX.sub("The audio: ", message)
