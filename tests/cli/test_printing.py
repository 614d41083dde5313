import json
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

import sobervoice
from sobervoice.cli import main
from sobervoice.cli.printing import escape_control_characters

FORGED = "a\nb.wav: no_signs\r\x1b[2J\x9b\u202e\u2028.wav"


def run_command(monkeypatch, capsys, *arguments):
    monkeypatch.setattr(sys, "argv", ["sobervoice", *map(str, arguments)])
    with pytest.raises(SystemExit) as exit_info:
        main()
    return "".join(capsys.readouterr()) + str(exit_info.value.code or "")


@given(st.text(st.characters(max_codepoint=0x2100)))
def test_any_text_stays_one_line_and_json_keeps_its_meaning(text):
    assert len(escape_control_characters(f"<{text}>").splitlines()) == 1
    assert json.loads(escape_control_characters(json.dumps(text, ensure_ascii=False))) == text


@pytest.mark.skipif(sys.platform == "win32", reason="Windows allows no such name")
def test_control_characters_in_a_file_name_are_escaped(monkeypatch, capsys, tmp_path, voice01):
    (tmp_path / FORGED).write_bytes(voice01[1][0].read_bytes())
    for arguments in ([tmp_path / FORGED], [FORGED], [voice01[1][0], "--profile", FORGED]):
        lines = run_command(monkeypatch, capsys, "detect", *arguments).split("\n")
        assert any("b.wav" in line for line in lines)
        assert all(line.isprintable() and not line.startswith("b.wav") for line in lines)


def test_version(monkeypatch, capsys):
    assert run_command(monkeypatch, capsys, "--version") == f"sobervoice {sobervoice.__version__}\n"
