"""Check the default prompts, and the errors for invalid prompt files."""

import pytest

from sobervoice.collector.protocol import LANGUAGES, StudyProtocol, read_prompts
from sobervoice.errors import SobervoiceError


@pytest.mark.parametrize("language", LANGUAGES)
def test_default_prompts(language):
    kinds = [prompt.kind for prompt in StudyProtocol().get_prompts(language)]
    assert kinds == 8 * ["sentence"] + 4 * ["twister"] + ["question"]


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [(b"# none\n", "0 prompts"), (b"a\n[song]\n", "line 2"), ("Köln".encode("cp1252"), "UTF-8"), (b"a\n" * 201, "201")],
    ids=["empty", "unknown heading", "cp1252", "too many"],
)
def test_invalid_prompt_files_are_rejected(tmp_path, content, expected_message):
    (tmp_path / "prompts.txt").write_bytes(content)
    with pytest.raises(SobervoiceError, match=expected_message):
        read_prompts(tmp_path / "prompts.txt")
