"""Read a study's prompts and consent text, and supply the defaults. Field names are stored keys; do not rename them."""

from pathlib import Path
from typing import Literal, get_args

from pydantic import BaseModel

from sobervoice.errors import SobervoiceError
from sobervoice.io.files import PathLike

Language = Literal["en", "de"]
PromptKind = Literal["sentence", "twister", "question"]

LANGUAGES: tuple[Language, ...] = get_args(Language)
MAX_PROMPT_COUNT = 200
_MAX_FILE_BYTES = 2**17
_DEFAULT_TEXT_DIRECTORY = Path(__file__).with_name("texts")


class Prompt(BaseModel):
    """Hold a text that a participant reads aloud or answers."""

    kind: PromptKind
    text: str


class StudyProtocol(BaseModel):
    """Hold a study's custom texts. None selects the default in the participant's language."""

    prompts: list[Prompt] | None = None
    consent: str | None = None

    def get_prompts(self, language: Language) -> list[Prompt]:
        """Return the custom prompts, or the defaults in `language`."""
        return self.prompts or read_prompts(_DEFAULT_TEXT_DIRECTORY / f"prompts-{language}.txt")

    def get_consent(self, language: Language) -> str:
        """Return the custom consent text, or the default in `language`."""
        return self.consent or read_consent(_DEFAULT_TEXT_DIRECTORY / f"consent-{language}.txt")


def read_prompts(path: PathLike) -> list[Prompt]:
    """Read one prompt per line from `path`.

    A heading such as `[question]` sets the kind of the prompts below it, and a line that starts with `#` is a comment.
    """
    kind_by_heading: dict[str, PromptKind] = {f"[{kind}]": kind for kind in get_args(PromptKind)}
    kind: PromptKind = "sentence"
    prompts = []
    for line_number, line in enumerate(map(str.strip, _read_text(path).splitlines()), 1):
        if line.startswith("[") and line.endswith("]"):
            if line.lower() not in kind_by_heading:
                headings = ", ".join(kind_by_heading)
                raise SobervoiceError(f"{path}, line {line_number}: unknown heading {line!r}; use {headings}.")
            kind = kind_by_heading[line.lower()]
        elif line and not line.startswith("#"):
            prompts.append(Prompt(kind=kind, text=line))
    if not 0 < len(prompts) <= MAX_PROMPT_COUNT:
        raise SobervoiceError(f"{path}: holds {len(prompts)} prompts; write 1 to {MAX_PROMPT_COUNT}, one per line.")
    return prompts


def read_consent(path: PathLike) -> str:
    """Read the consent text from `path`, which must not be empty."""
    if text := _read_text(path).strip():
        return text
    raise SobervoiceError(f"{path}: is empty; write the text that participants agree to.")


def _read_text(path: PathLike) -> str:
    try:
        if Path(path).stat().st_size > _MAX_FILE_BYTES:
            raise SobervoiceError(f"{path}: larger than the limit of {_MAX_FILE_BYTES >> 10} KiB; give a shorter file.")
        return Path(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise SobervoiceError(f"{path}: not plain text in UTF-8; save it as a .txt file with that encoding.") from error
    except OSError as error:
        raise SobervoiceError(f"{path}: cannot be opened ({error.strerror}); check the path.") from error
