"""Recognize the missing-value codes of R, SPSS, Stata, Excel and survey tools, which depend on the column's type."""

import re
from collections.abc import Collection

from sobervoice.data.corpus.alcohol import find_alcohol_columns, find_missing_readings
from sobervoice.data.corpus.numbers import is_sentinel, parse_number
from sobervoice.data.corpus.sheet import Sheet
from sobervoice.data.corpus.vocabulary import (
    MISSING_MARKERS,
    SPREADSHEET_ERRORS,
    STATE_SPELLINGS,
    TEXT_TRAITS,
    format_items,
    normalize_token,
)

_PLAUSIBLE_RANGES = {"age": (1, 120), "bmi": (8, 90)}
_TWO_DIGIT_AGE_CODES = {97, 98, 99}
_ELDERLY_AGE = 85  # without a speaker of this age, 97 to 99 are codes
_MAX_SMALL_CATEGORY = 20  # among larger category numbers, 99 is just another one
_BINARY_CODES = {"-1", "-2", "7", "8", "9", "none"}  # codes only beside the two values of a binary variable
_PROMPT_CODES = {"NA", "N/A", "NaN", "nan", "NULL", "<NA>", ".", "-99"}  # case-sensitive: "unknown" may be spoken
_NEGATIVE_CODE = re.compile(r"-(9+|9*[6-8]|88+|77+|66+)(\.0+)?")
# Labels that look like codes, and the labels beside which they mean the negative class. ALC has a, na and cna.
_NEGATIVE_LABELS = {"na": {"a", "al", "cna"}, "-": {"+", "x"}}


def clear_missing_values(sheet: Sheet, label_heading: str | None, positive: str | None, notes: list[str]) -> Sheet:
    """Return `sheet` with a blank cell for each missing-value code in the columns that have a meaning.

    The label `positive` is never a code, and a speaker is one only if it is a spreadsheet's error value. `notes` gains
    the labels and numbers that were cleared, since those could have been meant as data.
    """
    codes: dict[str, set[str]] = {}
    for name in ("speaker", "prompt", "session", "fold", "split", "channel", "time", "date", *_PLAUSIBLE_RANGES):
        if heading := sheet.find_heading(name):
            codes[heading] = _find_column_codes(name, set(sheet.get_cells(heading)))
    for heading in filter(None, map(sheet.find_heading, TEXT_TRAITS)):
        codes[heading] = _find_category_codes(set(sheet.get_cells(heading)))
    for heading, unit in find_alcohol_columns(sheet).items():
        codes[heading] = find_missing_readings(set(sheet.get_cells(heading)), unit)
    if label_heading:
        codes[label_heading] = _find_label_codes(set(sheet.get_cells(label_heading)), positive)
    for heading, column_codes in codes.items():
        if noted := sorted(code for code in column_codes if code and (heading == label_heading or code[-1].isdigit())):
            notes.append(
                f"These values of {heading} are missing-value codes and count as unknown: {format_items(noted)}."
            )
        if column_codes - {""}:
            sheet = sheet.with_cells(
                heading, ["" if cell in column_codes else cell for cell in sheet.get_cells(heading)]
            )
    return sheet


def _find_column_codes(name: str, values: set[str]) -> set[str]:
    if name in ("speaker", "prompt"):
        errors = {value for value in values if value.casefold() in SPREADSHEET_ERRORS}
        return errors | (values & _PROMPT_CODES if name == "prompt" else set())
    codes = _find_markers(values)
    if name in _PLAUSIBLE_RANGES:
        return codes | _find_implausible_numbers(name, values - codes)
    if name in ("time", "date") and any(parse_number(value.removeprefix("-")) is None for value in values - codes):
        return codes | set(filter(is_sentinel, values))
    # As a time, -9 is nine hours before some event.
    return codes | {value for value in values if _NEGATIVE_CODE.fullmatch(value) and (name != "time" or "99" in value)}


def _find_markers(values: Collection[str]) -> set[str]:
    return {value for value in values if value.casefold() in MISSING_MARKERS}


def _find_implausible_numbers(name: str, values: Collection[str]) -> set[str]:
    minimum, maximum = _PLAUSIBLE_RANGES[name]
    numbers = {value: number for value in values if (number := parse_number(value.removeprefix("-"))) is not None}
    codes = {value for value, number in numbers.items() if value[0] == "-" or not minimum <= number <= maximum}
    ages = {number for value, number in numbers.items() if value not in codes} - _TWO_DIGIT_AGE_CODES
    if max(ages, default=0) < _ELDERLY_AGE:
        codes |= {value for value, number in numbers.items() if number in _TWO_DIGIT_AGE_CODES}
    return codes


def _find_category_codes(values: set[str]) -> set[str]:
    codes = _find_markers(values)
    sentinels = {value for value in values if is_sentinel(value) and normalize_token(value) not in ("6", "7", "8", "9")}
    sentinels |= set(filter(_NEGATIVE_CODE.fullmatch, values))
    numbers = (parse_number(value.removeprefix("-")) for value in values - codes - sentinels)
    if all(number is None or number <= _MAX_SMALL_CATEGORY for number in numbers):
        codes |= sentinels
    binary_codes = {value for value in values if value.casefold().removesuffix(".0") in _BINARY_CODES}
    categories = {normalize_token(value).removesuffix(".0") for value in values - codes - binary_codes}
    states = {STATE_SPELLINGS.get(category) for category in categories}
    if categories in ({"1", "2"}, {"f", "m"}) or states == set(STATE_SPELLINGS.values()):
        codes |= binary_codes
    return codes


def _find_label_codes(labels: set[str], positive: str | None) -> set[str]:
    codes = _find_category_codes(labels)
    classes = {label.casefold() for label in labels - codes}
    kept = {label for label, partners in _NEGATIVE_LABELS.items() if classes and classes <= partners}
    return {code for code in codes if code.casefold() not in {*kept, (positive or "").casefold()}}
