"""Parse alcohol readings under the common headings and in the common units."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from sobervoice.data.corpus.labels import DEFAULT_BREATH_RATIO
from sobervoice.data.corpus.numbers import is_sentinel, parse_number
from sobervoice.data.corpus.sheet import Sheet
from sobervoice.data.corpus.vocabulary import MISSING_MARKERS, index_spellings, normalize_heading
from sobervoice.detection.labels import MAX_BAC_PERMILLE
from sobervoice.errors import CorpusError

BLOOD_DENSITY_KG_L = 1.055  # of whole blood
MAX_PLAUSIBLE_PERMILLE = 4.0  # most people are unconscious above this


@dataclass(frozen=True)
class Unit:
    """A unit of alcohol concentration. `factor` converts it to per mille in blood, or to mg/L in breath."""

    symbol: str
    factor: float
    in_breath: bool = False
    basis: str | None = None  # "mass" or "volume" of blood, where the unit says which

    def convert_to_permille(self, reading: float, breath_ratio: float = DEFAULT_BREATH_RATIO) -> float:
        """Convert `reading` to a blood alcohol concentration in per mille, using `breath_ratio` for breath."""
        return round(reading * self.factor * (breath_ratio / 1000 if self.in_breath else 1), 9)


# By canonical column name.
UNITS = {
    "bac_permille": Unit("‰", 1),
    "bac_percent": Unit("%", 10, basis="volume"),
    "bac_g_dl": Unit("g/dL", 10, basis="volume"),
    "bac_mg_dl": Unit("mg/dL", 0.01, basis="volume"),
    "bac_mmol_l": Unit("mmol/L", 0.04607, basis="volume"),
    "brac_mg_l": Unit("mg/L", 1, in_breath=True),
    "brac_g_210l": Unit("g/210 L", 1000 / 210, in_breath=True),
    "brac_ug_100ml": Unit("µg/100 mL", 0.01, in_breath=True),
    "brac_ug_l": Unit("µg/L", 0.001, in_breath=True),
}
# Manifests may also use these, which are not offered for entering a reading.
MANIFEST_UNITS = UNITS | {
    "bac_g_l": Unit("g/L", 1, basis="volume"),
    "bac_g_kg": Unit("g/kg", 1, basis="mass"),
    "bac_g_100g": Unit("g/100 g", 10, basis="mass"),
    "bac_mg_100g": Unit("mg/100 g", 0.01, basis="mass"),
    "brac_mg_210l": Unit("mg/210 L", 1 / 210, in_breath=True),
    "brac_g_230l": Unit("g/230 L", 1000 / 230, in_breath=True),
}

_BLOOD_WORDS = {"bac", "ebac", "bak", "blood", "blut", "blutalkohol", "blutalkoholkonzentration"}
_BREATH_WORDS = {"brac", "aak", "breath", "breathalyser", "breathalyzer", "atemalkohol", "atemalkoholkonzentration"}
_STOP_WORDS = {
    *_BLOOD_WORDS,
    *_BREATH_WORDS,
    *("alcohol", "alkohol", "ethanol", "etoh", "whole", "air", "exhaled", "of", "pro"),
    *("concentration", "conc", "content", "level", "reading", "result", "value", "measured", "in", "per"),
}
_ABBREVIATIONS = {
    "mi[ck]rogram(me?)?s?|mcg|μg": "ug",
    "milli": "m",
    "deci": "d",
    "kilo": "k",
    "gram(me?)?s?": "g",
    "lit(re|er)s?": "l",
    "moles?": "mol",
    "(?<=[lg])[1¹]$": "",  # the exponent in mg·L-1
}
_UNIT_SPELLINGS = index_spellings(
    bac_permille="permille mille permil mil promille promile",
    bac_percent="percent cent pct prozent gpercent percentwv",
    bac_g_l="gl mgml",
    bac_g_kg="gkg mgg permilleww permillegkg promillegkg",
    bac_g_100g="g100g percentww",
    bac_mg_100g="mg100g",
    bac_g_dl="gdl g100ml",
    bac_mg_dl="mgdl mg100ml mgpercent",
    bac_mmol_l="mmoll mm",
    brac_mg_l="mgl ugml mg1000ml",
    brac_g_210l="g210l",
    brac_mg_210l="mg210l",
    brac_g_230l="g230l",
    brac_ug_100ml="ug100ml ugdl ugpercent",
    brac_ug_l="ugl ngml mgm3 ug1000ml",
)
_NUMBER_AND_UNIT = re.compile(r"([+-]?[\d.,]+(?:[eE][+-]?\d+)?)\s*(.*)")
_MAX_PERCENT_FRACTION = 0.005  # 5 per mille, as a fraction
_ROUNDING_PERMILLE = 0.051  # the error of rounding a percentage to two decimals


@dataclass(frozen=True)
class Readings:
    """The alcohol readings of each row. `brac_mg_l` is None wherever `bac_permille` has a value."""

    bac_permille: list[float | None]
    brac_mg_l: list[float | None]


def find_alcohol_columns(sheet: Sheet) -> dict[str, Unit | None]:
    """Return the unit of each column of readings, or None where only its cells can give one.

    Any unit that `--column` maps disables the search by heading.
    """
    if mapped_names := [name for name in MANIFEST_UNITS if name in sheet.column_mapping]:
        return {sheet.column_mapping[name]: MANIFEST_UNITS[name] for name in mapped_names if sheet.column_mapping[name]}
    columns: dict[str, Unit | None] = {}
    for heading in sheet.unmapped_headings:
        words = set(heading.split("_"))
        is_blood, is_breath = bool(words & _BLOOD_WORDS), bool(words & _BREATH_WORDS)
        if not (is_blood or is_breath or heading == "promille"):  # "Alcohol (%)" may describe the drink
            continue
        unit = _parse_unit(heading)
        if unit is None:
            if words <= _STOP_WORDS and any(_NUMBER_AND_UNIT.fullmatch(cell) for cell in sheet.get_cells(heading)):
                columns[heading] = None
        elif is_blood and unit.in_breath:  # "BAC (mg/L)" is in use for both blood and breath
            columns[heading] = None
        else:  # a breathalyser's "%" is g/210 L
            columns[heading] = UNITS["brac_g_210l"] if is_breath and unit == UNITS["bac_percent"] else unit
    return {heading: unit for heading, unit in columns.items() if unit} or columns


def find_missing_readings(cells: Collection[str], unit: Unit | None) -> set[str]:
    """Return the missing-value codes among `cells`. A number such as 99 is one only if implausible in `unit`."""
    codes = {cell for cell in cells if cell.casefold() in MISSING_MARKERS}
    for cell in filter(is_sentinel, cells):
        reading = parse_number(cell)
        is_all_nines = not cell.strip("9.,0")  # a lone 6, 7 or 8 is more likely a wrong unit
        maximum_permille = MAX_PLAUSIBLE_PERMILLE if is_all_nines else MAX_BAC_PERMILLE
        if reading is None or unit is None or unit.convert_to_permille(reading) > maximum_permille:
            codes.add(cell)
    return codes


def read_readings(sheet: Sheet, notes: list[str]) -> Readings:
    """Merge the alcohol columns of `sheet` row by row, preferring blood to breath.

    Blood alcohol by mass (g/kg) is taken as per mille. If the table also has blood alcohol by volume, it is first
    multiplied by `BLOOD_DENSITY_KG_L`, and `notes` says so.
    """
    readings = [
        (row_index, heading, *_parse_reading(sheet, row_index, heading, heading_unit))
        for heading, heading_unit in find_alcohol_columns(sheet).items()
        for row_index, cell in enumerate(sheet.get_cells(heading))
        if cell
    ]
    density = 1.0
    if {"mass", "volume"} <= {unit.basis for *_, unit in readings}:
        density = BLOOD_DENSITY_KG_L
        notes.append(f"Blood alcohol by mass (g/kg) is converted to g/L, at a blood density of {density} kg/L.")
    blood: dict[int, float] = {}
    breath: dict[int, float] = {}
    for row_index, heading, value, unit in sorted(readings, key=lambda reading: reading[3].basis == "mass"):
        unconverted = round(value * unit.factor, 12)
        converted = round(unconverted * density, 12) if unit.basis == "mass" else unconverted
        first_value = (breath if unit.in_breath else blood).setdefault(row_index, converted)
        # The other column may be in per mille by either mass or volume.
        alternative = unconverted * BLOOD_DENSITY_KG_L if unit.basis == "mass" else unconverted
        if min(abs(first_value - unconverted), abs(first_value - alternative)) > _ROUNDING_PERMILLE:
            raise CorpusError(
                f"{sheet.row_locations[row_index]}: {heading} and another alcohol column disagree; keep one."
            )
    row_indices = range(len(sheet.row_locations))
    return Readings(
        [blood.get(index) for index in row_indices],
        [None if index in blood else breath.get(index) for index in row_indices],
    )


def _parse_unit(text: str) -> Unit | None:
    symbol = "".join(word for word in normalize_heading(text).split("_") if word not in _STOP_WORDS)
    if symbol and symbol not in _UNIT_SPELLINGS:
        for pattern, abbreviation in _ABBREVIATIONS.items():
            symbol = re.sub(pattern, abbreviation, symbol)
    return MANIFEST_UNITS.get(_UNIT_SPELLINGS.get(symbol, ""))


def _parse_reading(sheet: Sheet, row_index: int, heading: str, heading_unit: Unit | None) -> tuple[float, Unit]:
    cell = sheet.columns[heading][row_index]
    location = f"{sheet.row_locations[row_index]}: {heading} {cell[:40]!r}"
    number, suffix = match.groups() if (match := _NUMBER_AND_UNIT.fullmatch(cell)) else (cell, "")
    value, cell_unit = parse_number(number), _parse_unit(suffix) if suffix else None
    if value is None or (suffix and cell_unit is None):
        raise CorpusError(f"{location} is not a number from 0 up; write it like 1.25 or 1,25.")
    unit = heading_unit or cell_unit or (UNITS["bac_permille"] if value == 0 else None)
    if unit is None:
        raise CorpusError(
            f"{location} has no certain unit; give --column UNIT={heading}, where UNIT is bac_permille (a common limit "
            "is 0.5 per mille), bac_percent (0.05 percent), brac_mg_l (0.25 in breath), bac_g_dl, bac_g_kg, "
            "bac_mg_dl, brac_ug_l or brac_g_210l."
        )
    if cell_unit and not unit.in_breath and not cell_unit.in_breath and "mass" in (unit.basis, cell_unit.basis):
        unit = cell_unit
    if cell_unit and abs(cell_unit.convert_to_permille(value) - unit.convert_to_permille(value)) > 1e-6:
        raise CorpusError(f"{location} is not in its column's unit, {unit.symbol}; correct the cell or the heading.")
    if unit.convert_to_permille(value) > MAX_BAC_PERMILLE:
        raise CorpusError(
            f"{location} exceeds {MAX_BAC_PERMILLE:g} per mille; check the unit (0.5 per mille is 0.05 percent, "
            "or 50 mg/dL)."
        )
    may_be_fraction = sheet.has_percent_fractions or round(value, 3) != value
    if unit.convert_to_permille(1) == 10 and not suffix and 0 < value <= _MAX_PERCENT_FRACTION and may_be_fraction:
        raise CorpusError(
            f"{location} looks like {value * 100:g}% stored as a fraction, as spreadsheets do; write such cells as "
            f"{value * 100:g}, or add the sign % if the value is right."
        )
    return value, unit
