"""Parse the recording times in the columns `time` and `date`."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial

from sobervoice.data.corpus.numbers import parse_duration_s, parse_number
from sobervoice.data.corpus.sheet import Sheet

type _Timestamp = datetime | timedelta  # a timedelta is a time of day, which may exceed 24:00

_UNDATED = datetime(1900, 1, 1)  # the date of times that have none
_PROBE_DATE = datetime(1904, 3, 3)  # differs from `_UNDATED` in year, month, day and weekday, to reveal omitted fields
_EXCEL_EPOCHS = {1899: datetime(1899, 12, 30), 1900: datetime(1899, 12, 31), 1904: datetime(1904, 1, 1)}
_NUMERIC_DATE = re.compile(r"\b(\d\d?)([./-])(\d\d?)\2\d{2,4}\b")
_HOURS_AND_MINUTES = re.compile(r"[0-4]?\d:[0-5]\d")
_DAY = timedelta(days=1)


def read_times(sheet: Sheet, speakers: Sequence[str], notes: list[str]) -> Sequence[datetime | float | None]:
    """Return each row's recording time: naive datetimes, or floats if the column holds plain numbers.

    If any cell is ambiguous or unparsable, all times are None and `notes` gains an explanation.
    """
    time_cells, date_cells = sheet.get_column("time"), sheet.get_column("date")
    numbers = {cell: parse_number(cell.removeprefix("-")) for cell in set(time_cells) if cell}
    if numbers and None not in numbers.values():
        return [(number := numbers.get(cell)) and (-number if cell[0] == "-" else number) for cell in time_cells]
    try:
        times = _parse_column(time_cells)
        if any(isinstance(time, timedelta) for time in times):
            times = [convert_excel_time(time) if isinstance(time, datetime) else time for time in times]
        if not any(isinstance(time, datetime) for time in times):
            if not any(date_cells):
                return _unwrap_midnight([time if isinstance(time, timedelta) else None for time in times], speakers)
            times = list(map(_combine_date_and_time, _parse_column(date_cells), times, strict=True))
        if any(isinstance(time, timedelta) for time in times):
            raise ValueError(next(cell for cell, time in zip(time_cells, times, strict=True) if time is not None))
    except ValueError as error:
        notes.append(
            f"Times such as {str(error)[:40]!r} are ambiguous, and not used; write them like 2024-02-01 21:30."
        )
        return [None] * len(time_cells)
    return _convert_to_one_zone([time if isinstance(time, datetime) else None for time in times])


def convert_excel_time(value: datetime) -> _Timestamp:
    """Return the time of day for a `value` just after Excel's epoch, which is how Excel shows 25:30; else `value`."""
    epoch = _EXCEL_EPOCHS.get(value.year)
    return value - epoch if epoch and not value.tzinfo and timedelta(0) <= value - epoch < 7 * _DAY else value


def _parse_column(cells: Sequence[str]) -> list[_Timestamp | None]:
    """Parse all of `cells` with one order of day and month, or raise `ValueError` with the offending cell."""
    distinct_cells = dict.fromkeys(filter(None, cells))
    is_day_first = _detect_day_first(distinct_cells)
    timestamps = {cell: _parse_cell(cell, is_day_first) for cell in distinct_cells}
    return [timestamps.get(cell) for cell in cells]


def _detect_day_first(cells: Collection[str]) -> bool:
    """Return the one order that fits every numeric date; dateutil alone would guess it cell by cell."""
    dates = [match for cell in cells if (match := _NUMERIC_DATE.search(cell))]
    fits_day_first = all(int(date[3]) <= 12 for date in dates)
    fits_month_first = all(int(date[1]) <= 12 and date[2] != "." for date in dates)
    if fits_day_first == fits_month_first and any(int(date[1]) != int(date[3]) for date in dates):
        raise ValueError(dates[0].string)
    return fits_day_first


def _parse_cell(cell: str, is_day_first: bool) -> _Timestamp:
    from dateutil import parser

    with suppress(ValueError):
        return datetime.fromisoformat(cell)
    is_hours_and_minutes = _HOURS_AND_MINUTES.fullmatch(cell)
    if is_hours_and_minutes or cell.count(":") == 2:
        seconds = parse_duration_s(f"{cell}:00" if is_hours_and_minutes else cell)
        if seconds is not None:
            return timedelta(seconds=seconds)
    with suppress(ValueError, OverflowError):
        has_numeric_date = bool(_NUMERIC_DATE.search(cell))
        parse = partial(parser.parse, dayfirst=is_day_first and has_numeric_date, tzinfos=lambda _, offset_s: offset_s)
        value = parse(cell, default=_UNDATED)
        probe = value if has_numeric_date else parse(cell, default=_PROBE_DATE)
        if value == probe:
            return value
        if (value.date(), probe.date()) == (_UNDATED.date(), _PROBE_DATE.date()):
            return value.replace(tzinfo=None) - _UNDATED
    raise ValueError(cell)


def _combine_date_and_time(date: _Timestamp | None, time: _Timestamp | None) -> datetime | None:
    if isinstance(date, timedelta):
        raise ValueError(date)
    if date is None or not isinstance(time, timedelta):
        return date
    return date.replace(hour=0, minute=0, second=0, microsecond=0) + time


def _unwrap_midnight(times: Sequence[timedelta | None], speakers: Sequence[str]) -> list[datetime | None]:
    """Advance a speaker's undated times by a day wherever they step back by more than 12 hours."""
    latest_times: dict[str, timedelta] = {}
    timestamps: list[datetime | None] = []
    for time, speaker in zip(times, speakers, strict=True):
        if time is not None:
            while latest_times.get(speaker, time) - time > _DAY / 2:
                time += _DAY
            latest_times[speaker] = time
        timestamps.append(None if time is None else _UNDATED + time)
    return timestamps


def _convert_to_one_zone(times: Sequence[datetime | None]) -> list[datetime | None]:
    """Return naive times in the first time zone, so that a daylight-saving change does not reorder them."""
    zone = next((time.tzinfo for time in times if time and time.tzinfo), None)
    return [time.astimezone(zone).replace(tzinfo=None) if time and time.tzinfo else time for time in times]
