"""Define and parse acoustic conditions.

The in-car study has 16: clean, three roads, and each road with music at four levels.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from sobervoice.errors import SobervoiceError

CLEAN = "clean"
ROADS = ("city", "highway", "cobble")
MUSIC_RATIOS_DB = (20, 15, 10, 5)  # speech-to-music ratios

# Mean unweighted speech-to-noise ratios: the paper's, and those that measured cabin levels suggest.
MEAN_SNR_DB = {
    "paper": {"city": 5.0, "highway": -15.0, "cobble": -35.0},
    "physical": {"city": -2.0, "highway": -9.0, "cobble": -19.0},
}
SNR_DEVIATION_DB = 4.0

# Rooms of varied size, by the range of their reverberation time in seconds.
RT60_RANGES_S = {"small-room": (0.2, 0.45), "medium-room": (0.45, 0.7), "large-room": (0.7, 1.0), "room": (0.2, 1.0)}
ROOMS = ("office", "depot", *RT60_RANGES_S)
ROOM_CONDITIONS = ("small-room", "medium-room", "large-room", "room+city")  # for training

_COMPONENT = re.compile(
    rf"(?P<room>{'|'.join(ROOMS)})|(?P<road>{'|'.join(ROADS)})"
    r"|music(?P<music_db>[0-9]{1,2})|radio(?P<radio_db>[0-9]{1,2})|(?P<passenger>passenger)"
)


@dataclass(frozen=True)
class Condition:
    """The components of a condition; the default is clean speech."""

    road: str | None = None
    music_db: int | None = None
    room: str | None = None
    radio_db: int | None = None  # the speech-to-radio ratio
    passenger: bool = False

    @property
    def name(self) -> str:
        """The canonical name, which `parse_condition` accepts."""
        ratios = [f"{kind}{db}" for kind, db in (("music", self.music_db), ("radio", self.radio_db)) if db is not None]
        return "+".join(filter(None, (self.room, self.road, *ratios, "passenger" * self.passenger))) or CLEAN


CONDITIONS = {
    condition.name: condition
    for condition in (
        Condition(),
        *(Condition(road) for road in ROADS),
        *(Condition(road, ratio) for road in ROADS for ratio in MUSIC_RATIOS_DB),
    )
}


@lru_cache(maxsize=256)
def parse_condition(name: str) -> Condition:
    """Parse `name`, whose components are joined by "+" in any order, with at most one of each kind.

    >>> parse_condition("passenger+music10+city").name
    'city+music10+passenger'
    """
    fields: dict[str, Any] = {}
    for component in map(str.strip, name.split("+")):
        if component == CLEAN:
            continue
        if not (match := _COMPONENT.fullmatch(component)) or (kind := str(match.lastgroup)) in fields:
            raise SobervoiceError(
                f"Unknown condition {name!r}; give {CLEAN}, or join with + at most one each of: a road "
                f"({', '.join(ROADS)}), a room ({', '.join(ROOMS)}), musicN and radioN (N dB below the speech), "
                "and passenger, as in city+music10+passenger."
            )
        fields[kind] = int(match[kind]) if kind.endswith("_db") else kind == "passenger" or component
    return Condition(**fields)


def sort_conditions(names: Iterable[str]) -> list[str]:
    """Return the distinct canonical `names`: the in-car study's in its order, then the others in the given order."""
    canonical = dict.fromkeys(parse_condition(name).name for name in names)
    return [name for name in CONDITIONS if name in canonical] + [name for name in canonical if name not in CONDITIONS]
