"""Parse the time span and the channel that each row selects from its recording."""

import re

from sobervoice.data.corpus.numbers import parse_duration_s, parse_number, reject_ambiguous_separators
from sobervoice.data.corpus.sheet import Sheet
from sobervoice.data.corpus.utterance import Span
from sobervoice.data.corpus.vocabulary import MISSING_MARKERS, normalize_token
from sobervoice.errors import CorpusError

SPAN_NAMES = ("start_s", "end_s", "duration_s", "start_ms", "end_ms", "duration_ms")

type _Column = tuple[str, float | None]  # a heading, and its unit in seconds if it states one

_HEADING_WORDS = {
    "start": "start|begin|beg|beginning|onset|from|tmin|xmin|tbeg|t0|anfang|beginn",
    "end": "end|stop|finish|offset|to|tmax|xmax|t1|ende",
    "duration": "duration|dur|length",
}
_HEADINGS_IN_SECONDS = {"tmin", "tmax", "xmin", "xmax"}  # Praat's headings
_UNIT_SECONDS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds", "ss_msec", "hh_mm_ss_ms"), 1.0),
    **dict.fromkeys(("ms", "msec", "millis", "milliseconds"), 0.001),
    **dict.fromkeys(("min", "minutes"), 60.0),
    **dict.fromkeys(("", "sample", "samples", "frame", "frames"), None),
}
_HEADING_TEMPLATE = (
    r"(?:(?:segment|seg|utterance|utt|turn|clip|span|speech|interval|time|t)_?)?({})_?(?:time)?_?(?:in_)?({})"
)
_ELAPSED_TIME = re.compile(r"\d+ day|0+:\d+:")  # cannot be a time of day
_MISSING_TIME = re.compile(r"-9+(\.0+)?")
_NUMBER_WITH_UNIT = re.compile(r"(.*\d)\s*(s|sec|ms)")
_DATE = re.compile(r"\d{1,4}[-./]\d{1,2}[-./]\d{2,4}\b.*")
_CHANNEL_NAMES = {"l": 1, "left": 1, "a": 1, "r": 2, "right": 2, "b": 2}
_CHANNEL_NUMBER = re.compile(r"(?:ch|channel)?(\d{1,3})", re.ASCII)


def read_spans(sheet: Sheet) -> list[Span]:
    """Return the (start_s, end_s) of each row of `sheet`; an end of None is the end of the recording."""
    start, end, duration = (_find_time_column(sheet, kind) for kind in _HEADING_WORDS)
    if end and end[0].startswith("offset") and not start:  # an offset is an end only beside an onset
        start, end = end, None
        if "audio_filepath" in sheet.columns:  # NeMo's manifests, in seconds
            start, duration = (start[0], 1.0), duration and (duration[0], 1.0)
    if not (start or end) and "start_s" not in sheet.column_mapping:
        start = _find_ambiguous_start_column(sheet)
    starts = [start_s or 0.0 for start_s in _read_seconds(sheet, "start", start)]
    ends = _read_seconds(sheet, "end", end)
    if start and not end:
        durations_s = _read_seconds(sheet, "duration", duration)
        ends = [
            None if duration_s is None else round(start_s + duration_s, 9)
            for start_s, duration_s in zip(starts, durations_s, strict=True)
        ]
    for location, start_s, end_s in zip(sheet.row_locations, starts, ends, strict=True):
        if end_s is not None and end_s <= start_s:
            raise CorpusError(f"{location}: the end, {end_s:g} s, is not after the start, {start_s:g} s; correct it.")
    return list(zip(starts, ends, strict=True))


def read_channels(sheet: Sheet, notes: list[str]) -> list[int | None]:
    """Return the 1-based channel of each row of `sheet`, or None. `notes` gains any assumption about the column."""
    cells = sheet.get_column("channel")
    numbers = {cell: _parse_channel(cell) for cell in dict.fromkeys(cells) if cell.casefold() not in MISSING_MARKERS}
    invalid_cells = [cell for cell, number in numbers.items() if number is None]
    if (
        invalid_cells and len(invalid_cells) == len(numbers) and "channel" not in sheet.column_mapping
    ):  # such as "telephone"
        notes.append(
            f"The column channel holds no channel numbers (as {invalid_cells[0][:40]!r}), so it selects no channel."
        )
    elif invalid_cells:
        location = sheet.row_locations[cells.index(invalid_cells[0])]
        raise CorpusError(f"{location}: {invalid_cells[0][:40]!r} is not a channel; write 1, 2, left or right.")
    if 0 in numbers.values():
        notes.append("The column channel holds a 0, so it is taken to count from 0.")
        numbers = {
            cell: (number or 0) + (normalize_token(cell) not in _CHANNEL_NAMES) for cell, number in numbers.items()
        }
    return [numbers.get(cell) for cell in cells]


def _parse_channel(cell: str) -> int | None:
    number = _CHANNEL_NUMBER.fullmatch(normalize_token(cell).removesuffix(".0"))
    return int(number[1]) if number else _CHANNEL_NAMES.get(normalize_token(cell))


def _find_time_column(sheet: Sheet, kind: str) -> _Column | None:
    for unit in ("s", "ms"):
        if (heading := sheet.column_mapping.get(f"{kind}_{unit}")) is not None:
            return (heading, _UNIT_SECONDS[unit]) if heading else None
    if sheet.column_mapping.get("start_s") == "":
        return None
    if f"{kind}_s" in sheet.unmapped_headings:
        return f"{kind}_s", 1.0
    pattern = re.compile(_HEADING_TEMPLATE.format(_HEADING_WORDS[kind], "|".join(_UNIT_SECONDS)))
    candidates = [
        (heading, _UNIT_SECONDS[match[2]] or (1.0 if heading in _HEADINGS_IN_SECONDS else None))
        for heading in sheet.unmapped_headings
        if (match := pattern.fullmatch(heading))
        and any(cell[:1].isdigit() and not _DATE.fullmatch(cell) for cell in sheet.get_cells(heading))
    ]
    return min(candidates, key=lambda column: column[1] is None, default=None)


def _find_ambiguous_start_column(sheet: Sheet) -> _Column | None:
    """Return the first column of a numeric pair such as word_start and word_end, which may or may not be a span."""
    for heading in sheet.unmapped_headings:
        end_headings = {re.sub("start|begin|onset|^in$", word, heading) for word in ("end", "stop", "offset", "out")}
        has_end = not (end_headings - {heading}).isdisjoint(sheet.unmapped_headings)
        if has_end and any(map(parse_number, sheet.get_cells(heading))):
            return heading, None
    return None


def _read_seconds(sheet: Sheet, kind: str, column: _Column | None) -> list[float | None]:
    if column is None:
        return [None] * len(sheet.row_locations)
    heading, unit_s = column
    reject_ambiguous_separators(sheet, heading)
    return [
        None
        if cell.casefold() in MISSING_MARKERS or _MISSING_TIME.fullmatch(cell)
        else _parse_seconds(cell, unit_s, f"{location}: {heading}", f"{kind}_s={heading}")
        for location, cell in zip(sheet.row_locations, sheet.get_cells(heading), strict=True)
    ]


def _parse_seconds(cell: str, unit_s: float | None, location: str, option: str) -> float:
    if (duration_s := parse_duration_s(cell)) is not None:
        # Under a heading with no unit, 14:05 and 14:05:00 may be times of day.
        if unit_s or _ELAPSED_TIME.match(cell):
            return duration_s
    else:
        if match := _NUMBER_WITH_UNIT.fullmatch(cell):
            cell, unit_s = match[1], _UNIT_SECONDS[match[2]]
        value = 0.0 if cell == "0 days" else parse_number(cell)
        if value is None:
            raise CorpusError(f"{location} {cell[:40]!r} is not a number from 0 up; write seconds like 1.25 or 1,25.")
        if unit_s or not value:
            return round(value * (unit_s or 0), 9)
    raise CorpusError(
        f"{location} {cell!r} has no unit, and may or may not mark a span. If it is seconds into the recording, "
        f"rename it {option.partition('=')[0]} or give --column {option}; "
        "to use whole recordings give --column start_s="
    )
