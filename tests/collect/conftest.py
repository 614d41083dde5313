import pytest

from tests.collect.client import open_client

PROMPTS = "Grüße aus Köln.\n=1+1;@cmd\n[question]\nHow was your day?\n"


@pytest.fixture
def client(tmp_path):
    """A client of a new study with three custom prompts."""
    (tmp_path / "prompts.txt").write_text(PROMPTS, "utf-8-sig")
    with open_client(tmp_path / "study", prompts=tmp_path / "prompts.txt") as client:
        yield client
