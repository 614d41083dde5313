"""Partition a directory of background recordings between train, dev and test."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from sobervoice.audio.discovery import AudioDirectoryScan
from sobervoice.audio.loading import read_duration_s
from sobervoice.data.cabin.conditions import ROADS
from sobervoice.data.cabin.recordings import EXCERPT_S, BackgroundRecording, Excerpt
from sobervoice.errors import SobervoiceError
from sobervoice.io.digests import derive_seed

TEST_PART = 3  # parts 0 and 1 are the halves of train, and 2 is dev

_ASSIGNMENT_ORDER = (TEST_PART, 2, 0, 1)
_MIN_GROUP_COUNT = 3  # with exactly this many, the halves of train share one
_MIN_EXCERPTS = 8  # per part, if its recordings are long enough


@dataclass(frozen=True)
class RecordingBank:
    """The recordings of one of `--noise`, `--music` and `--talk`, assigned to disjoint parts."""

    option: str  # the command-line option, for messages
    recordings: tuple[BackgroundRecording, ...]
    files: AudioDirectoryScan
    max_excerpts: int  # per part and road; bounds memory use
    is_grouped_by_speaker: bool = False  # a subdirectory is one speaker, who stays in one part
    is_test_only: bool = False

    def select_for_testing(self, used: Collection[str]) -> RecordingBank:
        """Return a bank whose test part has every recording that has no digest in `used`."""
        unused = (
            recording
            for recording in self.recordings
            if recording.digest not in used and recording.onset_digest not in used
        )
        return replace(self, recordings=tuple(unused), is_test_only=True)

    @property
    def is_grouped_by_road(self) -> bool:
        """Whether the file names assign enough recordings to every road for each road to use its own."""
        required_count = 1 if self.is_test_only else _MIN_GROUP_COUNT
        return not self.is_grouped_by_speaker and all(
            sum(recording.road == road for recording in self.recordings) >= required_count for road in ROADS
        )

    def get_group_key(self, recording: BackgroundRecording) -> str:
        """Return the key of the unit that stays in one part: the speaker of `recording`, or the recording itself."""
        return recording.subdirectory if self.is_grouped_by_speaker and recording.subdirectory else recording.digest

    def get_digests(self, parts: Iterable[int]) -> frozenset[str]:
        """Return the file digests and onset digests of the recordings in `parts`."""
        recordings = [recording for part in parts for recording in self._get_part_recordings(part)]
        return frozenset(digest for recording in recordings for digest in (recording.digest, recording.onset_digest))

    def select_excerpts(self, part: int, road: str | None, seed: int) -> tuple[Excerpt, ...]:
        """Return the excerpts of `part` for `road`. `seed` selects excerpts, but never changes a recording's part."""
        self._check_group_count(part)
        ignores_road = road is None or not self.is_grouped_by_road
        recordings = [
            recording for recording in self._get_part_recordings(part) if ignores_road or recording.road in (road, None)
        ]
        recordings.sort(key=lambda recording: derive_seed(seed, recording.digest))
        excerpt_count = max(1, round(_MIN_EXCERPTS / len(recordings)))
        return tuple(
            excerpt
            for recording in recordings[: self.max_excerpts]
            for excerpt in _draw_excerpts(recording, excerpt_count, seed)
        )

    def _get_part_recordings(self, part: int) -> Sequence[BackgroundRecording]:
        if self.is_test_only:
            return self.recordings if part == TEST_PART else ()
        groups = (
            [tuple(recording for recording in self.recordings if recording.road == road) for road in (*ROADS, None)]
            if self.is_grouped_by_road
            else [self.recordings]
        )
        assigned: list[BackgroundRecording] = []
        for group in groups:
            keys = list(dict.fromkeys(map(self.get_group_key, group)))
            shares_first_half = part == 1 and len(keys) == _MIN_GROUP_COUNT
            assigned_keys = set(
                keys[_ASSIGNMENT_ORDER.index(0 if shares_first_half else part) :: len(_ASSIGNMENT_ORDER)]
            )
            assigned += [recording for recording in group if self.get_group_key(recording) in assigned_keys]
        return assigned

    def _check_group_count(self, part: int) -> None:
        if self.is_test_only and not self._get_part_recordings(part):
            raise SobervoiceError(
                f"Every recording in {self.option} was used in training; give other recordings for testing."
            )
        if not self.is_test_only and (count := len(set(map(self.get_group_key, self.recordings)))) < _MIN_GROUP_COUNT:
            kind = "speakers (one per subdirectory)" if self.is_grouped_by_speaker else "recording(s)"
            raise SobervoiceError(
                f"{self.option} holds {count} different {kind}, but train, dev and test "
                f"may share none; give at least {_MIN_GROUP_COUNT}."
            )


def _draw_excerpts(recording: BackgroundRecording, count: int, seed: int) -> list[Excerpt]:
    starts_s = range(0, max(1, round(read_duration_s(recording.path)) - EXCERPT_S + 1), EXCERPT_S // 3)
    selected_starts_s = sorted(starts_s, key=lambda start_s: derive_seed(seed, recording.digest, start_s))[:count]
    return [Excerpt(recording, start_s) for start_s in selected_starts_s]
