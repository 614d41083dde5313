"""Normalize the common spellings of headings, labels, splits, traits and missing values."""

import re
from collections.abc import Iterable
from string import ascii_lowercase

from sobervoice.detection.labels import INTOXICATED_WORDS


def normalize_token(text: str) -> str:
    """Return `text` case-folded, without spaces, hyphens, underscores and trailing periods. "-1" keeps its sign."""
    return re.sub(r"[\s_-]+", "", text.casefold()).rstrip(".") if text != "-1" else text


def normalize_heading(heading: str) -> str:
    """Return `heading` as an identifier: "BrAC (mg/L)" becomes `brac_mg_l`."""
    text = heading.casefold().replace("‰", " permille").replace("%", " percent")
    return "_".join(re.findall(r"[^\W_]+", text))


def index_spellings(**spellings: str) -> dict[str, str]:
    """Map each space-separated spelling in the values of `spellings` to its keyword."""
    return {spelling: canonical for canonical, words in spellings.items() for spelling in words.split()}


STATE_SPELLINGS = index_spellings(
    intoxicated=" ".join(INTOXICATED_WORDS) + " positive yes true 1 1.0",
    sober="sober nonintoxicated notintoxicated unintoxicated notdrunk nondrunk noalcohol nonalcoholised "
    "nonalcoholized nonalc nal nüchtern nuechtern negative no false 0 0.0",
)
SPLIT_SPELLINGS = index_spellings(
    train="train training",
    dev="dev devel development val valid validation",
    test="test testing eval evaluation",
    enrol="enrol enroll enrolment enrollment",
    control="control",
    unlisted="unlisted",
)
TRAIT_SPELLINGS = {
    "sex": index_spellings(f="f female femalefeminine woman w weiblich", m="m male malemasculine man männlich"),
    "smoker": index_spellings(yes="yes y true 1", no="no n false 0"),
}
HEADING_ALIASES = {
    "path": (
        *("file", "file_path", "filepath", "file_name", "filename", "audio", "wav"),
        *("audio_path", "audio_file", "audio_filepath", "audio_file_name", "wav_path", "wav_filename"),
    ),
    "speaker": ("speaker_id", "participant", "participant_id", "subject_id", "client_id", "spk", "spk_id"),
    "session": ("session_id",),
    "sex": ("gender",),
    "time": (
        *("timestamp", "datetime", "date_time", "recorded_at", "recording_time", "recordeddate"),
        *("time_h", "hour", "hours"),
    ),
    "channel": ("ch", "chan", "channel_number"),
}
NUMERIC_TRAITS = ("age", "bmi")
TEXT_TRAITS = (
    *("sex", "drinking_habit", "smoker", "mood_day", "mood_test"),
    *("weather", "car", "region", "style", "drinking"),
)
SPREADSHEET_ERRORS = frozenset({"#n/a", "#na", "#nv", "#null!", "#div/0!", "#value!", "#ref!", "#name?", "#num!"})
# Case-folded text that marks a missing value in any column but `speaker` and `prompt`. See also missing.py.
MISSING_MARKERS = SPREADSHEET_ERRORS | {
    *("", "-", "--", "---", "\N{EN DASH}", "\N{EM DASH}", "?", "??", "???", "n/a", "n.a.", "n.a", "k.a.", "k. a."),
    *("unknown", "missing", "not available", "not applicable", "no answer", "refused", "declined", "don't know"),
    *("prefer not to say", "nan", "nat", "null", "\\n"),
    *("na", "<na>", "na_character_", "na_integer_", "na_real_"),  # R and pandas
    *(".", "..", "._", "sysmis", "$sysmis", *(f".{letter}" for letter in ascii_lowercase)),  # SPSS, Stata and SAS
    *("unk", "nask", "asku", "nav", "navu", "msk"),  # REDCap
}


def escape_surrogates(name: str) -> str:
    """Escape the undecodable bytes of a file `name`, so that it can be encoded as UTF-8."""
    return name.encode(errors="backslashreplace").decode()


def normalize_text_trait(name: str, text: str) -> str | None:
    """Return the canonical spelling of `text` for the trait `name`, else `text` case-folded; None if it is missing."""
    if text.casefold() in MISSING_MARKERS:
        return None
    return TRAIT_SPELLINGS.get(name, {}).get(normalize_token(text), text.casefold())


def format_items(items: Iterable[object], max_count: int = 5) -> str:
    """Join the first `max_count` of `items` for a message, and count the rest."""
    texts = [text if text.isprintable() else repr(text) for text in map(str, items)]
    omitted_count = len(texts) - max_count
    return ", ".join(texts[:max_count]) + (f" and {omitted_count:,} more" if omitted_count > 0 else "")
