"""Parse a Praat TextGrid in the long or the short text format.

Both formats are the same sequence of strings, numbers and flags; Praat skips all other words. praatio is not used
because it rejects numbers with an exponent, drops minus signs, and accepts truncated files.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from sobervoice.data.corpus.tables.text import read_lines
from sobervoice.errors import CorpusError

_TOKEN = re.compile(r'(?P<string>"(?:[^"]|"")*+")|(?P<number>[-+]?\.?\d[\d.]*(?:[eE][-+]?\d+)?)|!.*|\[.*?\]|[^\s"=]+')


class Interval(NamedTuple):
    """One interval of a tier, in seconds from the start of the recording."""

    start_s: float
    end_s: float
    text: str


class Tier(NamedTuple):
    """An interval tier."""

    name: str
    intervals: list[Interval]


@dataclass(frozen=True)
class TextGrid:
    """The interval tiers of a TextGrid, and the end of its time domain. Point tiers are omitted."""

    tiers: list[Tier]
    end_s: float


def read_textgrid(file: Path) -> TextGrid:
    """Parse `file`, or raise a `CorpusError` if it is truncated, binary or not a TextGrid."""
    tokens = (match for match in _TOKEN.finditer("".join(read_lines(file))) if match.lastgroup)
    try:
        return _parse_textgrid(tokens)
    except (StopIteration, TypeError, ValueError, OverflowError) as error:
        raise CorpusError(
            f"{file}: not a complete TextGrid; save it from Praat as a text file, or give --tier none."
        ) from error


def _parse_textgrid(tokens: Iterator[re.Match[str]]) -> TextGrid:
    def read_number() -> float:
        return float(next(tokens)["number"])

    def read_string() -> str:
        return next(tokens)["string"][1:-1].replace('""', '"').strip()

    file_type, object_class = read_string(), read_string()
    if not file_type.startswith("ooTextFile") or object_class != "TextGrid":
        raise ValueError(f"unexpected header: {file_type}, {object_class}")
    _, end_s = read_number(), read_number()
    tiers = []
    for _ in range(int(read_number())):
        tier_class, name = read_string(), read_string()
        _, _, entry_count = read_number(), read_number(), int(read_number())
        if tier_class == "IntervalTier":
            intervals = [Interval(read_number(), read_number(), read_string()) for _ in range(entry_count)]
            tiers.append(Tier(name, intervals))
        else:
            for _ in range(entry_count):
                read_number(), read_string()
    if next(tokens, None):
        raise ValueError("more entries than the header declares")
    return TextGrid(tiers, end_s)
