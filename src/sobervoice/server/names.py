"""Validation and normalization of profile names, which may be in any script and become file names."""

import unicodedata

from sobervoice.errors import SobervoiceError

_MAX_CHARACTERS = 50
_APOSTROPHES = "'\N{RIGHT SINGLE QUOTATION MARK}\N{MODIFIER LETTER APOSTROPHE}"
_JOINERS = "\N{ZERO WIDTH JOINER}\N{ZERO WIDTH NON-JOINER}"  # Persian and Sinhala spelling needs these.
_PUNCTUATION = f" .,-_\N{MIDDLE DOT}\N{KATAKANA MIDDLE DOT}\N{TIBETAN MARK INTERSYLLABIC TSHEG}{_APOSTROPHES}{_JOINERS}"


def is_valid_name(text: str) -> bool:
    """Return whether `text` is allowed as a profile name."""
    return (
        len(text) <= _MAX_CHARACTERS
        and (text[:1].isalnum() or text.startswith("_"))
        and all(unicodedata.category(character)[0] in "LMN" or character in _PUNCTUATION for character in text)
    )


def normalize_name(text: str) -> str:
    """Return `text` in NFC, with whitespace stripped and collapsed."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def validate_name(text: str) -> str:
    """Return `text` normalized, or raise if it is not allowed as a profile name."""
    if not is_valid_name(name := normalize_name(text)):
        raise SobervoiceError(
            f"Start the name with a letter or digit, and use up to {_MAX_CHARACTERS} of those, spaces and . , ' - _"
        )
    return name


def fold_name(name: str) -> str:
    """Return a key that is equal for names that differ only in case, whitespace, apostrophes or joiners."""
    folded = normalize_name(unicodedata.normalize("NFKC", name).casefold())
    return folded.translate(dict.fromkeys(map(ord, _APOSTROPHES + _JOINERS)))
