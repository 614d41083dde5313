"""A profile in the form that one detector uses."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self, cast

from sobervoice.detection.duplicates import FingerprintIndex
from sobervoice.detection.matching import TextMatcher
from sobervoice.detection.segment_table import SegmentMeasurements, SegmentTable, build_segment_table
from sobervoice.detection.verification import SpeakerEmbeddings, compute_match_margins


@dataclass(frozen=True)
class EnrolledSpeaker:
    """The enrolled segments of one speaker. `EnrolledSpeaker.from_segments([])` stands for no profile.

    Attributes:
        baseline: The table of enrolled segments.
        embeddings: Their voiceprints; None if verification is off or the profile has none.
        fingerprints: Their audio fingerprints.
        lacks_voiceprints: Whether verification is on but the profile has no voiceprint.
        matcher: Their sentence templates, and those that were learned from check-ins.
    """

    baseline: SegmentTable
    embeddings: SpeakerEmbeddings | None = None
    fingerprints: FingerprintIndex = field(default_factory=lambda: FingerprintIndex([]))
    lacks_voiceprints: bool = False
    matcher: TextMatcher = field(default_factory=lambda: TextMatcher([]))
    _statistics: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def from_segments(
        cls,
        segments: Sequence[SegmentMeasurements],
        adapted_segments: Sequence[SegmentMeasurements] = (),
        *,
        verify: bool = True,
    ) -> Self:
        """Build it from enrolled `segments`, and `adapted_segments` that were learned from check-ins.

        With `verify=False`, voiceprints and templates are ignored.
        """
        embedded_segments = [segment for segment in segments if verify and segment.voiceprint]
        return cls(
            build_segment_table([segment.values for segment in segments]),
            SpeakerEmbeddings.from_segments(embedded_segments) if embedded_segments else None,
            FingerprintIndex(segment.audio_fingerprint for segment in embedded_segments),
            lacks_voiceprints=verify and bool(segments) and not embedded_segments,
            matcher=TextMatcher(embedded_segments, adapted_segments if verify else ()),
        )

    @property
    def speech_s(self) -> float:
        """The duration of enrolled speech."""
        return float(self.baseline["speech_s"].sum())

    @property
    def is_verifiable(self) -> bool:
        """Whether segments are compared with this speaker's voiceprints."""
        return self.embeddings is not None

    def build_table(self, segments: Sequence[SegmentMeasurements]) -> SegmentTable:
        """Return the table of test `segments`, with the columns that compare them with this speaker."""
        table = build_segment_table(
            [{**segment.values, **self.matcher.compare_segment(segment)} for segment in segments]
        )
        table["is_compared"] = 0
        indices = [index for index, segment in enumerate(segments) if segment.voiceprint]
        if self.embeddings is not None and indices:
            test_embeddings = SpeakerEmbeddings.from_segments([segments[index] for index in indices])
            table["is_compared"][indices] = 1
            table["verification_margin"][indices] = self.embeddings.compute_margins(test_embeddings.vectors)
            table["verification_margin"] += compute_match_margins(table)
            table["duplicate_score"][indices] = [
                self.fingerprints.compute_duplicate_score(segments[index].audio_fingerprint) for index in indices
            ]
        return table

    def get_baseline_statistic[Statistic](self, compute: Callable[[SegmentTable], Statistic]) -> Statistic:
        """Return `compute(self.baseline)`, memoized on `compute`, since a stream needs it after every segment."""
        if compute not in self._statistics:
            self._statistics[compute] = compute(self.baseline)
        return cast(Statistic, self._statistics[compute])
