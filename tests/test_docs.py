"""The manual's examples run, and its links resolve."""

import re
import shlex
import shutil
import sys
import tomllib
from pathlib import Path

import pandas as pd
import pytest
import soundfile
import typer

import sobervoice
from sobervoice.cli import app, main
from sobervoice.training.recipes import Recipe
from sobervoice.workflows.demo import CORPUS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
# The others need a server, a cluster, a microphone or ALC. Their commands are still parsed.
RUNNABLE_PAGES = ("README.md", "features.md", "formats.md", "own-baseline.md", "python.md", "recipes.md", "verdicts.md")


def extract_code_blocks(page, language):
    return re.findall(rf"^```(?:{language})\n(.*?)^```", page.read_text(), re.M | re.S)


def extract_commands(page):
    text = "\n".join(extract_code_blocks(page, "sh|console")).replace("\\\n", "")
    lines = re.findall(r"(?:^| |bin/)sobervoice ([a-z].*)$", text, re.M)
    return [shlex.split(line, comments=True) for line in lines if "[" not in line]


@pytest.fixture
def users_files(tmp_path, monkeypatch, voice01, light_directory):
    monkeypatch.chdir(tmp_path)
    table = (
        pd.read_csv(CORPUS).groupby(["speaker", "label"]).head(2).replace({"baseline": "sober", "simulated": "drunk"})
    )
    table.assign(path=[CORPUS.parent / path for path in table["path"]]).to_csv("corpus.csv", index=False)
    for directory, paths in {"usual": voice01[1], "now": voice01[3], "songs": voice01[2][:4]}.items():
        Path(directory).mkdir()
        for path in paths:
            soundfile.write(f"{directory}/{path.stem}.wav", sobervoice.load_audio(path), 16_000)
    for name in ("a.wav", "b.m4a"):
        shutil.copy(voice01[2][0], name)
    shutil.copytree(light_directory, "DETECTOR")


@pytest.mark.parametrize("page", [page for page in PAGES if page.name in RUNNABLE_PAGES], ids=lambda page: page.name)
def test_the_examples_run(page, users_files, monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    examples = [arguments for arguments in extract_commands(page) if arguments[0] not in ("demo", "serve", "reproduce")]
    assert examples or extract_code_blocks(page, "python")
    for arguments in examples:
        expanded = [str(path) for word in arguments for path in (sorted(Path().glob(word)) if "*" in word else [word])]
        monkeypatch.setattr(sys, "argv", ["sobervoice", *expanded])
        with pytest.raises(SystemExit) as exit_info:
            main()
        assert not exit_info.value.code, arguments
    exec("\n".join(extract_code_blocks(page, "python")), {"sobervoice": sobervoice})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_parse_recipes_load_and_links_resolve(page):
    for words in extract_commands(page):
        command = typer.main.get_command(app)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context("sobervoice", words)
    for text in extract_code_blocks(page, "toml"):
        Recipe(name="example", **tomllib.loads(text)).build_learner()
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        linked = "" if path.is_dir() else path.read_text()
        headings = [
            re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in re.findall(r"^#+ (.*)", linked, re.M)
        ]
        assert not anchor or anchor in headings, (target, anchor)


def test_ci_runs_the_readmes_test_command():
    (command,) = [
        line for block in extract_code_blocks(PAGES[0], "sh") for line in block.splitlines() if "pytest" in line
    ]
    assert command in (ROOT / ".ci/run").read_text()


def test_the_site_lists_every_page_and_every_public_name():
    navigation = tomllib.loads((ROOT / "zensical.toml").read_text())["project"]["nav"]
    listed_pages = [name for section in navigation for names in section.values() for name in names]
    assert sorted(listed_pages) == sorted(page.name for page in (ROOT / "docs").glob("*.md"))
    documented_names = re.findall(r"^::: sobervoice\.(\w+)$", (ROOT / "docs/api.md").read_text(), re.M)
    assert sorted(documented_names) == sorted(sobervoice.__all__)
