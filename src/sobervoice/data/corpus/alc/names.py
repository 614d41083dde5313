"""Parse ALC's file names, which encode the speaker, session, item, microphone and take."""

import re
from dataclasses import dataclass

STEM_PATTERN = re.compile(r"(\d{10})_([hm])_(\d\d)", re.ASCII | re.IGNORECASE)
MICROPHONES = {"headset": "h", "far": "m"}

# Maps items 1 to 30 of drinking and control sessions to the item with the same prompt in the sober set of 60.
_SOBER_ITEMS = dict(
    enumerate(
        (
            *(1, 34, 32, None, 30, 26, 23, 8, 29, 10, 31, 12, 13, 14, 15),
            *(36, 24, 38, 19, 20, 41, 42, 59, 51, 46, 55, 48, 49, 50, 60),
        ),
        start=1,
    )
)
_SPONTANEOUS_ITEMS = (2, 5, 10, 14, 18, 22, 25, 30, 34, 38)
_COMMAND_ITEMS = range(41, 60)
_SESSION_TYPES = {"1": "drinking", "3": "drinking", "2": "sober", "4": "sober", "5": "control", "6": "control"}


@dataclass(frozen=True)
class UtteranceId:
    """The ten digits that identify an utterance across its takes and microphones."""

    digits: str

    @property
    def speaker(self) -> str:
        """The three-digit speaker id."""
        return self.digits[:3]

    @property
    def session(self) -> str:
        """The four-digit session id."""
        return self.digits[3:7]

    @property
    def session_type(self) -> str | None:
        """One of "drinking", "sober" and "control"; None if the session's first digit is unknown."""
        return _SESSION_TYPES.get(self.session[0])

    @property
    def prompt(self) -> str:
        """The prompt id. It is the item number in the sober set, so it is the same in every session."""
        return f"item{self._sober_item:02}" if self._sober_item else f"short{int(self.digits[7:]):02}"

    @property
    def style(self) -> str:
        """The speaking style: "read", "command" or "spontaneous"."""
        if self._sober_item in _SPONTANEOUS_ITEMS:
            return "spontaneous"
        return "command" if self._sober_item in _COMMAND_ITEMS else "read"

    @property
    def _sober_item(self) -> int | None:
        item = int(self.digits[7:])
        return item if self.session_type == "sober" else _SOBER_ITEMS.get(item)

    def get_headset_stem(self, take: str) -> str:
        """Return the file stem of the headset recording of `take`, which is what lists and annotations refer to."""
        return f"{self.digits}_h_{take}"
