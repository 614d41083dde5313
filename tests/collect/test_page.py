"""Record a study through the page in Chromium, against the real command."""

import json
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

import sobervoice
from tests.server.payloads import concatenate_clips, encode_audio

CHROMIUM_PATH = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
MUTE_MICROPHONE_SCRIPT = """() => {
  const getUserMedia = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
  navigator.mediaDevices.getUserMedia = async (constraints) => {
    const stream = await getUserMedia(constraints);
    stream.getTracks()[0].enabled = false;
    return stream;
  };
}"""

pytestmark = pytest.mark.skipif(not CHROMIUM_PATH, reason="needs Chromium on the PATH")
expect.set_options(timeout=60_000)


@pytest.fixture
def page(tmp_path, voice01):
    microphone_path = tmp_path / "speech.wav"
    microphone_path.write_bytes(encode_audio((concatenate_clips(voice01[1][:2]) * 0.5).astype(np.int16)))
    flags = ["--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=CHROMIUM_PATH, args=[*flags, f"--use-file-for-fake-audio-capture={microphone_path}"]
        )
        page, errors = browser.new_page(viewport={"width": 360, "height": 740}), []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: "Content Security" in message.text and errors.append(message.text))
        yield page
    assert errors == []


@pytest.fixture
def start_server(tmp_path, monkeypatch):
    """A function that runs the command with the given options, and returns its process and port."""
    monkeypatch.delenv("SOBERVOICE_TOKEN", raising=False)
    with ExitStack() as servers:

        def start_server(*options):
            command = [sys.executable, "-m", "sobervoice", "collect", tmp_path / "study", *options]
            server = servers.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
            servers.callback(server.kill)
            assert "keeps audio" in server.stdout.readline()
            return server, re.search(r"127.0.0.1:(\d+)", server.stdout.readline())[1]

        yield start_server


def add_participant(page, code):
    page.get_by_role("link", name="New participant").click()
    page.get_by_label("Code, not a name").fill(code)
    page.get_by_label("I have read this").check()
    page.get_by_role("button", name="Record consent").click()
    expect(page.get_by_role("heading", name=f"{code}: new sitting")).to_be_visible()


def enter_reading(page, value):
    page.get_by_label("Reading").fill(value)
    page.get_by_label("Unit").select_option("brac_mg_l")
    page.get_by_label("Reading").press("Enter")


def record_take(page, duration_ms=1200, during_take=lambda: None):
    page.get_by_role("button", name="Record", exact=True).dblclick()
    stop_button = page.get_by_role("button", name="Speak now")
    expect(stop_button).to_be_visible()
    during_take()
    page.wait_for_timeout(duration_ms)  # the fake microphone plays in real time
    stop_button.click()


def test_three_participants_are_recorded_through_a_server_crash_and_pass_inspect(page, start_server, tmp_path):
    (tmp_path / "prompts.txt").write_text("<b>Hello</b> there.\n")
    server, port = start_server("--port", "0", "--prompts", tmp_path / "prompts.txt")
    home_link = page.get_by_role("link", name="Back to all participants")
    page.goto(f"http://127.0.0.1:{port}/")

    add_participant(page, "P01")
    enter_reading(page, "0")
    expect(page.locator("#prompt")).to_have_text("<b>Hello</b> there.")
    record_take(page)
    home_link.click()

    add_participant(page, "P02")
    enter_reading(page, "4,0")
    expect(page.locator("#reading-warning")).to_contain_text("unusually high")
    enter_reading(page, "0,40")
    record_take(page, during_take=server.kill)
    expect(page.locator("#recorder-error")).to_contain_text("not saved yet")
    page.get_by_role("link", name="Sittings of P02").click()  # ignored while a take is unsaved
    start_server("--port", port)
    expect(page.locator("#recorder-status")).to_contain_text("Prompt 1 is saved")
    home_link.click()

    add_participant(page, "P03")
    enter_reading(page, "0.1")
    expect(page.locator("#prompt")).to_be_visible()
    page.evaluate(MUTE_MICROPHONE_SCRIPT)
    record_take(page, duration_ms=600)
    expect(page.locator("#recorder-error")).to_contain_text("no sound")
    page.reload()
    record_take(page)
    expect(home_link).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 360

    audit = sobervoice.inspect(tmp_path / "study/manifest.csv", jobs=1)
    assert (audit.speakers, audit.sessions, audit.utterances, audit.positives) == (3, 3, 3, 1)
    assert not {finding.kind for finding in audit.findings} & {"unreadable", "short", "silent", "clipped"}
    (take,) = json.loads((tmp_path / "study/participants/P02/participant.json").read_bytes())["sittings"][0]["takes"]
    assert "Fake" in take["microphone"]

    home_link.click()
    page.get_by_role("link", name="P02").click()
    page.get_by_text("Consent, details and erasing").click()
    page.get_by_label("Type their code").fill("p02")
    page.get_by_role("button", name="Erase").click()
    expect(page.locator("#participant-list b")).to_have_text(["P01", "P03"])
    assert not list((tmp_path / "study").rglob("P02"))
