"""Represent and format the rows of the check-in benchmark."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from sobervoice import Reading

VERDICT_OUTCOMES = ("signs", "no_signs", "between_thresholds")  # the outcomes of speech that passed every gate
REJECTION_OUTCOMES = ("other_voice", "wrong_prompt")


@dataclass(frozen=True)
class Sample:
    """Select the recordings in `data_directory` that an evaluation uses."""

    data_directory: Path
    held_out: bool
    max_speaker_count: int | None  # per corpus

    def select_speakers(self, speakers: Collection[str]) -> list[str]:
        """Return up to `max_speaker_count` of `speakers`, evenly spaced in their sorted order."""
        count = min(self.max_speaker_count or len(speakers), len(speakers))
        return [sorted(speakers)[index * len(speakers) // count] for index in range(count)]


class Result(NamedTuple):
    """Hold one table row. `requirement` is the bound that `value` should meet, if there is one."""

    metric: str
    value: str
    requirement: str = ""


def get_outcome(reading: Reading) -> str:
    """Return the reason code of a `cannot_tell` reading, and otherwise the verdict."""
    return reading.reason_code or reading.verdict


def format_rate(counts: Counter[str], *outcomes: str) -> str:
    """Format the share of `outcomes` in `counts`, with its numerator and denominator."""
    count = sum(counts[outcome] for outcome in outcomes)
    return f"{100 * count / max(counts.total(), 1):.1f} % ({count} of {counts.total()})"


def format_outcomes(counts: Counter[str]) -> str:
    """Format every outcome in `counts`, most frequent first."""
    return ", ".join(f"`{outcome}` {count}" for outcome, count in counts.most_common())
