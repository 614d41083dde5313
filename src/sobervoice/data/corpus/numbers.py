"""Parse numbers with a decimal point or a decimal comma, and reject ambiguous ones."""

import re

from sobervoice.data.corpus.sheet import Sheet
from sobervoice.errors import CorpusError

_NUMBER = re.compile(r"\+?(\d{1,20}([.,]\d*)?|[.,]\d+)([eE][+-]?\d{1,2})?", re.ASCII)
_AMBIGUOUS_NUMBER = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
# Unambiguous thousands separators: 1,200.5 or 1.200,5 or 1 200.
_THOUSANDS_SEPARATOR = re.compile(r"(?<=\d)(,(?=\d{3}\.\d)|\.(?=\d{3},\d)|[\s'](?=\d{3}\b))")
_DURATION = re.compile(r"(?:(\d{1,3}) days?,? )?(?:(\d{1,3}):)?(\d{1,4}):(\d\d(?:[.,]\d+)?)", re.ASCII)
_SENTINEL = re.compile(r"-?(9+|9*[6-8]|88+|77+|66+)([.,]0+)?|-?9+[.,]9+0*")


def is_sentinel(text: str) -> bool:
    """Return whether `text` has the form of a numeric missing-value code, such as -9, 88, 998 or 9.99."""
    return bool(_SENTINEL.fullmatch(text))


def parse_duration_s(text: str) -> float | None:
    """Return the seconds in `text` of the form `[D days ][H:]M:SS[.f]`, or None for any other form."""
    if not (match := _DURATION.fullmatch(text)):
        return None
    days, hours, minutes, seconds = (float(part.replace(",", ".")) for part in match.groups("0"))
    return round(((days * 24 + hours) * 60 + minutes) * 60 + seconds, 9)


def parse_number(text: str) -> float | None:
    """Return the non-negative number in `text`, or None if `text` is anything else."""
    text = _THOUSANDS_SEPARATOR.sub("", text)
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None


def reject_ambiguous_separators(sheet: Sheet, heading: str) -> None:
    """Raise `CorpusError` if a cell under `heading` may have either a decimal mark or a thousands separator.

    That applies to a mark other than the file's decimal mark, if it always precedes three digits or both marks occur.
    """
    cells = sheet.get_cells(heading)
    decimal_mark, other_mark = ",." if sheet.has_decimal_commas else ".,"
    marked_indices = [index for index, cell in enumerate(cells) if other_mark in cell]
    ambiguous_indices = [index for index in marked_indices if _AMBIGUOUS_NUMBER.fullmatch(cells[index])]
    if ambiguous_indices and (ambiguous_indices == marked_indices or any(decimal_mark in cell for cell in cells)):
        index = ambiguous_indices[0]
        raise CorpusError(
            f"{sheet.row_locations[index]}: {heading} {cells[index]!r} may hold decimals or thousands; "
            f"write decimals after {decimal_mark!r}, with no thousands separator."
        )
