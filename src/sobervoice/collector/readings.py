"""Parse an alcohol reading as the experimenter enters it, and check it for entry errors."""

from datetime import datetime, timedelta
from typing import Self

from pydantic import AwareDatetime, BaseModel, computed_field

from sobervoice.data.corpus.alcohol import UNITS
from sobervoice.data.corpus.numbers import parse_number
from sobervoice.detection.labels import MAX_BAC_PERMILLE
from sobervoice.errors import SobervoiceError, get_named_entry

UNIT_NAMES = {column: f"{unit.symbol} {'BrAC' if unit.in_breath else 'BAC'}" for column, unit in UNITS.items()}

# The common entry errors, a wrong unit or decimal place, move a reading of 0.3 to 1.0 per mille out of this range.
_PLAUSIBLE_RANGE_PERMILLE = (0.11, 2.0)
_MAX_PLAUSIBLE_OFFSET = timedelta(minutes=20)  # between the reading and the start of its sitting


class AlcoholReading(BaseModel):
    """Hold a reading in the unit in which it was entered. Field names are stored keys; do not rename them."""

    value: float
    unit: str  # the name of its column in the manifest
    time: AwareDatetime

    @classmethod
    def from_text(cls, value: str, unit: str, time: datetime) -> Self:
        """Parse `value`, with a decimal point or comma, as a reading in `unit` that was taken at `time`."""
        get_named_entry(UNITS, unit, "unit")
        number = parse_number(value.strip())
        if number is None:
            raise SobervoiceError(f"The reading {value!r} is not a number; type it like 0.25 or 0,25, and 0 for none.")
        reading = cls(value=number, unit=unit, time=time.astimezone())
        if reading.permille > MAX_BAC_PERMILLE:
            raise SobervoiceError(
                f"{reading.text} exceeds the maximum of {MAX_BAC_PERMILLE:g} ‰ BAC; check the number and the unit."
            )
        return reading

    @computed_field  # type: ignore[prop-decorator]
    @property
    def permille(self) -> float:
        """The equivalent blood alcohol concentration, in per mille."""
        return UNITS[self.unit].convert_to_permille(self.value)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def text(self) -> str:
        """The value and its unit, for display."""
        return f"{self.value:g} {UNIT_NAMES[self.unit]}"

    def check_plausibility(self, last_unit: str | None, sitting_start: datetime) -> list[str]:
        """Return warnings for an unusual value, a unit other than `last_unit`, or a time far from `sitting_start`."""
        min_permille, max_permille = _PLAUSIBLE_RANGE_PERMILLE
        warnings = []
        if self.value and not min_permille <= self.permille <= max_permille:
            level = "unusually low" if self.permille < min_permille else "unusually high"
            warnings.append(f"{self.text} is {level}: {self.permille:.2g} ‰, or {self.permille / 10:.2g} % BAC.")
        if last_unit not in (None, self.unit):
            warnings.append(f"The study's last reading was in {UNIT_NAMES[last_unit]}, not {UNIT_NAMES[self.unit]}.")
        if (offset := abs(self.time - sitting_start)) > _MAX_PLAUSIBLE_OFFSET:
            relation = "before" if self.time < sitting_start else "after"
            offset_minutes = offset / timedelta(minutes=1)
            warnings.append(f"The reading's time is {offset_minutes:,.0f} minutes {relation} the sitting starts.")
        return warnings
