"""The check-in behind its routes: a single-use challenge, a reading, and adaptation of the baseline."""

import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, date, datetime

from sobervoice.detection.check_in import adapt_profile, draw_prompts, run_check_in
from sobervoice.server.history import ProfileKey
from sobervoice.server.limits import RequestError
from sobervoice.server.schemas import Challenge, CheckInQuery, CheckInReading
from sobervoice.server.service import DetectionService, drop_learnt_sittings, format_error
from sobervoice.server.tokens import AccessCheck
from sobervoice.server.uploads import Upload


class CheckInService:
    """Runs check-ins with the detector and the store of `service`. Its calls block."""

    def __init__(self, service: DetectionService) -> None:
        self._service, self._store, self._limits = service, service.store, service.limits
        self._history = service.store.history

    def create_challenge(self, requested_name: str) -> Challenge:
        """Return a new challenge for the profile `requested_name`."""
        with self._store.lock_existing_profile(requested_name) as (name, profile):
            key, limit = ProfileKey(name, profile.created), self._limits.check_ins_per_day
            if not self._service.detector.verify_speaker:
                raise RequestError(409, "A check-in needs speaker verification; serve without --no-verify-speaker.")
            if not profile.prompts:
                raise RequestError(409, f"The profile {name!r} has no prompts; enrol recordings with a `prompt` field.")
            if self._history.count_recent_check_ins(key) >= limit:
                raise RequestError(429, f"The limit of {limit:,} check-ins in 24 hours is reached for this profile.")
            prompts, expiry_time = draw_prompts(profile), time.time() + self._limits.challenge_life_s
            return Challenge(
                id=self._history.add_challenge(key, prompts, expiry_time),
                expires=datetime.fromtimestamp(expiry_time, UTC).isoformat(timespec="seconds"),
                prompts=prompts,
            )

    def classify_check_in(
        self, uploads: Sequence[Upload], requested_name: str, query: CheckInQuery, check_access: AccessCheck
    ) -> CheckInReading:
        """Score `uploads` against their challenge, close it, adapt the profile if that is safe, and store the reading.

        All of this holds the profile's lock, so concurrent requests can reuse neither a challenge nor a recording.
        A request that gets no reading, such as one with an unreadable file, leaves the challenge open.
        """
        decode_errors = self._service.find_decode_errors(uploads, query.channel)
        with self._store.lock_existing_profile(requested_name) as (name, profile):
            key = ProfileKey(name, profile.created)
            prompts = self._history.get_prompts(key, query.challenge)
            if not set(prompts) <= profile.prompts.keys():
                raise RequestError(410, "The profile's prompts have changed; request a new challenge.")
            if len(uploads) != len(prompts):
                counts = f"{len(prompts)} prompts, and the request has {len(uploads)} files"
                raise RequestError(422, f"The challenge has {counts}; send one `audio` file for each prompt, in order.")
            for number, error in enumerate(decode_errors, 1):
                if error:
                    raise RequestError(422, f"File {number} cannot be read. {format_error(error)}")
            check_in = run_check_in(
                self._service.detector,
                profile,
                [upload.content for upload in uploads],
                prompts,
                self._history.list_signatures(key),
                channel=query.channel,
                day=uploads[0].fields.get("day", date.today()),
            )
            check_access()
            self._history.delete_challenge(query.challenge)
            adapted_profile = adapt_profile(profile, check_in)
            # File names are client-controlled text, so the history omits them.
            served_reading = self._service.annotate_reading(replace(check_in.reading, file=None), name)
            reading = CheckInReading(**vars(served_reading), adapted=adapted_profile is not None)
            self._history.add_check_in(key, reading.to_json(), check_in.signatures)
            if adapted_profile is not None:
                self._store.save_profile(name, drop_learnt_sittings(adapted_profile, self._limits.profile_clips))
        return reading

    def list_check_ins(self, requested_name: str) -> list[str]:
        """Return the JSON of each retained reading of the profile `requested_name`, newest first."""
        summary = self._store.get_summary(self._store.resolve_name(requested_name))
        if summary.problem:
            raise RequestError(422, summary.problem)
        return self._history.list_readings(ProfileKey(summary.name, summary.created))
