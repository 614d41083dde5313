"""Hold and validate the options that every corpus reader receives."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from sobervoice.data.corpus.alc.names import MICROPHONES
from sobervoice.data.corpus.alcohol import MANIFEST_UNITS
from sobervoice.data.corpus.labels import Labelling
from sobervoice.data.corpus.spans import SPAN_NAMES
from sobervoice.data.corpus.vocabulary import NUMERIC_TRAITS, TEXT_TRAITS
from sobervoice.errors import CorpusError, get_named_entry

_COLUMN_NAMES = (
    *("path", "speaker", "label", *MANIFEST_UNITS, "session", "split", "fold", "prompt", "time", "date"),
    *(*SPAN_NAMES, "channel", "textgrid", *NUMERIC_TRAITS, *TEXT_TRAITS),
)


@dataclass(frozen=True)
class ReadRequest:
    """The user's options for reading a corpus; see `read_corpus`."""

    labelling: Labelling
    columns: Mapping[str, str] = field(default_factory=dict)  # column name -> heading; "" ignores the column
    microphone: str = "headset"

    def __post_init__(self) -> None:
        get_named_entry(MICROPHONES, self.microphone, "microphone")
        if not isinstance(self.columns, Mapping) or not all(
            isinstance(heading, str) for heading in self.columns.values()
        ):
            raise CorpusError('columns must be a mapping from name to heading, such as {"path": "Recording"}.')
        for name in self.columns:
            get_named_entry(dict.fromkeys(_COLUMN_NAMES), name, "name in --column NAME=HEADING,")

    @property
    def path_heading(self) -> str | None:
        """The heading that `columns` gives for the paths, if any."""
        return self.columns.get("path")
