"""The calendar day of each enrolled recording, which sets how much between-day variation a profile has seen."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta

from sobervoice.errors import SobervoiceError

type Day = date | str
type Days = Day | Iterable[Day | None] | None

_MAX_TIME_ZONE_LEAD = timedelta(days=1)  # A client may be a calendar day ahead of this machine.


def resolve_recording_days(day: Days, file_names: Sequence[str | None]) -> list[str]:
    """Return one ISO date for each of `file_names`.

    Args:
        day: One day for all recordings, or one for each. Where it is None, the day is that of the file's modification
            time, or today for audio that is not a file on disk.
        file_names: The path of each recording, or None.
    """
    stated_days = [day] if day is None or isinstance(day, date | str) or not isinstance(day, Iterable) else list(day)
    if len(stated_days) == 1:
        stated_days *= len(file_names)
    if len(stated_days) != len(file_names):
        raise SobervoiceError(
            f"day has {len(stated_days)} values for {len(file_names)} recordings; give one for all, or one for each."
        )
    return [
        (_get_modification_day(file_name) if stated_day is None else _parse_day(stated_day)).isoformat()
        for stated_day, file_name in zip(stated_days, file_names, strict=True)
    ]


def _parse_day(day: Day) -> date:
    try:
        parsed_day = day.date() if isinstance(day, datetime) else date.fromisoformat(str(day).strip())
    except ValueError:
        raise SobervoiceError(f"day={day!r} is not a date; write it as YYYY-MM-DD.") from None
    if parsed_day > date.today() + _MAX_TIME_ZONE_LEAD:
        raise SobervoiceError(f"day={parsed_day} is in the future; give the day of the recording.")
    return parsed_day


def _get_modification_day(file_name: str | None) -> date:
    with suppress(OSError, ValueError):
        if file_name and os.path.isfile(file_name):  # noqa: PTH113
            return date.fromtimestamp(os.path.getmtime(file_name))  # noqa: PTH204
    return date.today()
