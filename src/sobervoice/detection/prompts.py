"""The prompts of enrolled recordings."""

import unicodedata
from collections.abc import Iterable

from sobervoice.errors import SobervoiceError

MAX_PROMPT_LENGTH = 1000


def normalize_prompts(prompts: Iterable[str | None] | None, recording_count: int) -> list[str | None]:
    """Return one prompt for each recording, in NFC with single spaces, or None where it is missing or blank."""
    if prompts is None:
        return [None] * recording_count
    prompt_list = [prompts] if isinstance(prompts, str) else list(prompts)
    if len(prompt_list) != recording_count:
        raise SobervoiceError(
            f"There are {len(prompt_list)} prompts for {recording_count} recordings; give one for each."
        )
    if (length := max(len(prompt or "") for prompt in prompt_list)) > MAX_PROMPT_LENGTH:
        raise SobervoiceError(
            f"A prompt has {length:,} characters, and the limit is {MAX_PROMPT_LENGTH:,}; shorten it."
        )
    return [" ".join(unicodedata.normalize("NFC", prompt or "").split()) or None for prompt in prompt_list]
