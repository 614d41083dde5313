"""The page in Chromium. One test uses its fake microphone in real time; the others script its samples."""

import base64
import os
import random
import re
import shutil
from contextlib import contextmanager
from datetime import date, datetime, time, timedelta
from typing import get_args

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from sobervoice.detection.check_in import draw_prompts
from sobervoice.detection.reading import Reading, ReasonCode, SegmentScore
from tests.server.docs_examples import NGINX, run_https_proxy
from tests.server.payloads import concatenate_clips, encode_audio

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
LAPTOP, PHONE = {"width": 1280, "height": 620}, {"width": 360, "height": 740}
TRACK_MICROPHONES_SCRIPT = """
const getUserMedia = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
window.tracks = [];
navigator.mediaDevices.getUserMedia = async (constraints) => {
  const stream = await getUserMedia(constraints);
  tracks.push(...stream.getTracks().map((track) => ({ track, ...track.getSettings() })));
  return stream;
};
"""
MOCK_MICROPHONE_SCRIPT = """
AudioContext = class extends AudioContext { constructor() { super({ sampleRate: 16000 }); } };
AudioWorkletNode = class extends GainNode {
  port = (window.microphone = {});
  constructor(context) { super(context); }
};
window.feedMicrophone = (text) => {
  const pcm = new Int16Array(Uint8Array.fromBase64(text).buffer);
  for (let start = 0; start < pcm.length; start += 1600) {
    microphone.onmessage({ data: Float32Array.from(pcm.subarray(start, start + 1600), (sample) => sample / 32767) });
  }
};
let clock = 0;
Object.defineProperty(Event.prototype, "timeStamp", { get: () => (clock += window.clickIntervalMs ?? 1000) });
const nativeSetTimeout = setTimeout;
window.setTimeout = (action, ms, ...rest) =>
  nativeSetTimeout(action, window.hasFastTimers ? ms / 50 : ms, ...rest);
"""
UNPLUG_SCRIPT = "tracks.at(-1).track.dispatchEvent(new Event('ended'))"
COUNT_BRIGHT_PIXELS_SCRIPT = """(canvas) => canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height)
  .data.filter((value, index) => index % 4 === 1 && value > 150).length"""
GET_LINE_POSITIONS_SCRIPT = "(lines) => Object.fromEntries(lines.map((line) => [line.classList[0], line.getBBox().y]))"
UNREACHABLE_MESSAGE = "The server does not answer"

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on the PATH")
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser(tmp_path_factory, clips_by_day):
    microphone = tmp_path_factory.mktemp("microphone") / "speech.wav"
    microphone.write_bytes(encode_audio(concatenate_clips(clips_by_day[1])))
    flags = ["--disable-gpu", "--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=CHROMIUM, args=[*flags, f"--use-file-for-fake-audio-capture={microphone}"]
        )


@contextmanager
def open_page(browser, *init_scripts):
    """Yield a page that records its `errors` and dialog `questions`, and answers dialogs with `accepts_dialogs`."""
    page = browser.new_page(viewport=LAPTOP, ignore_https_errors=True)
    page.errors, page.questions, page.accepts_dialogs = [], [], True

    def handle_dialog(dialog):
        page.questions.append(dialog.message)
        dialog.accept() if page.accepts_dialogs else dialog.dismiss()

    page.set_default_timeout(60_000)
    for script in (TRACK_MICROPHONES_SCRIPT, *init_scripts):
        page.add_init_script(script)
    page.on("pageerror", lambda error: page.errors.append(error))
    page.on("console", lambda message: "Content Security" in message.text and page.errors.append(message.text))
    page.on("dialog", handle_dialog)
    with page:
        yield page
    assert page.errors == []


@pytest.fixture
def realtime_page(browser):
    """A page with Chromium's fake microphone, which plays in real time."""
    with open_page(browser) as page:
        yield page


@pytest.fixture(scope="module")
def scripted_page(browser):
    """One page for all tests with a scripted microphone, since a new one starts a renderer process."""
    with open_page(browser, MOCK_MICROPHONE_SCRIPT) as page:
        yield page


@pytest.fixture
def load_page(scripted_page, live_server, ann_profile):
    """A function that stores Ann's profile under each given name, and loads the page."""
    page = scripted_page

    def load_page(*names):
        for name in names:
            ann_profile.save(live_server.profiles / f"{name}.profile.json")
        page.goto(live_server.url)
        expect(page.locator("main")).to_be_visible()
        page.questions.clear()
        return page

    yield load_page
    page.accepts_dialogs = True
    page.unroute_all()
    page.evaluate("caches.delete('sobervoice-draft')")
    errors, page.errors = page.errors, []
    assert errors == []


def feed_microphone(page, pcm):
    page.evaluate("(text) => feedMicrophone(text)", base64.b64encode(pcm.tobytes()).decode())


def start_recording(page, pcm):
    page.click("#record")
    expect(page.locator("#live")).to_be_visible()
    feed_microphone(page, pcm)


def wait_for_prompt(page, number):
    expect(page.locator("#enrol-count")).to_be_visible()
    expect(page.locator("#enrol-count")).to_contain_text(f"sentence {number} of 10")


def record_sentences(page, clips, numbers):
    for number in numbers:
        wait_for_prompt(page, number)
        feed_microphone(page, concatenate_clips([clips[number - 1]]))
        page.keyboard.press("Enter")


def start_enrolment(page, name):
    page.get_by_label("Record a baseline for").fill(name)
    page.keyboard.press("Enter")


def choose_files(page, selector, files):
    expect(page.locator("#record")).to_be_enabled()
    page.set_input_files(selector, files)


def create_wav_file(name, pcm):
    return {"name": name, "mimeType": "audio/wav", "buffer": encode_audio(pcm)}


def expect_text(page, selector, text):
    expect(page.locator(selector)).to_contain_text(text)


def enter_token(page, token):
    page.get_by_label("token").fill(token)
    page.keyboard.press("Enter")


def get_clip_counts(live_server):
    return {profile["name"]: profile["clips"] for profile in live_server.send_request("GET", "/profiles").json()}


def get_sitting_days(live_server):
    [profile] = live_server.send_request("GET", "/profiles").json()
    return [sitting["day"] for sitting in profile["sittings"]]


@pytest.mark.skipif(not NGINX, reason="needs nginx and openssl on the PATH")
def test_a_phone_records_through_an_https_proxy_with_a_token(realtime_page, live_server, clips_by_day, tmp_path):
    live_server.start(token="s3cret")
    realtime_page.set_viewport_size(PHONE)
    with run_https_proxy(tmp_path, live_server.port) as url:
        realtime_page.goto(url)
        enter_token(realtime_page, "wröng")
        expect_text(realtime_page, "#page-problem", "That is not this server's token.")
        enter_token(realtime_page, "s3cret")
        realtime_page.get_by_label("Record a baseline for").fill("Ann")
        choose_files(
            realtime_page,
            "#enrol-files",
            create_wav_file("over nginx's own 1 MB.wav", concatenate_clips(clips_by_day[0])),
        )
        expect(realtime_page.get_by_role("radio", name="Ann")).to_be_checked()
        realtime_page.click("#record")
        expect_text(realtime_page, "#verdict-figures", re.compile("So far: [1-9]"))
        expect(realtime_page.locator("#passage")).to_be_in_viewport(ratio=1)
        realtime_page.click("#stop")
        expect_text(realtime_page, "#verdict-figures", re.compile(r"^[1-9].* s of speech, against the baseline of Ann"))
        expect_text(realtime_page, "#spectrogram-span", "All")
        assert realtime_page.locator("#spectrogram").evaluate(COUNT_BRIGHT_PIXELS_SCRIPT) > 500
        assert realtime_page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
        settings_script = (
            "tracks.map((t) => [t.autoGainControl, t.noiseSuppression, t.echoCancellation, t.track.readyState])"
        )
        assert realtime_page.evaluate(settings_script) == [[False, False, False, "ended"]]
        live_server.stop()
        choose_files(realtime_page, "#files", clips_by_day[1][:1])
        expect_text(realtime_page, "#check-problem", UNREACHABLE_MESSAGE)
    assert "s3cret" not in (tmp_path / "access.log").read_text()


def test_a_recording_and_the_same_audio_as_a_file_get_one_verdict(load_page, clips_by_day):
    page, pcm = load_page("Ann"), concatenate_clips(clips_by_day[2][:6])
    start_recording(page, pcm)
    expect_text(page, "#live-title", "Read this aloud")
    for part in ("#passage", "#stop"):
        expect(page.locator(part)).to_be_in_viewport(ratio=1)
    expect(page.locator("#evidence circle").first).to_be_visible()
    page.click("#stop")
    expect_text(page, "#verdict-title", "Signs found")
    recorded_verdict, positions = (
        page.inner_text("#verdict"),
        page.locator(".whole, .threshold").evaluate_all(GET_LINE_POSITIONS_SCRIPT),
    )
    assert positions["whole"] < positions["threshold"]  # The y axis points down.
    choose_files(page, "#files", create_wav_file("same.wav", pcm[:1600]))
    expect_text(page, "#verdict-care", "nothing either way")
    choose_files(page, "#files", create_wav_file("same.wav", pcm))
    expect_text(page, "#verdict-title", "Signs found")
    assert page.inner_text("#verdict") == recorded_verdict


def test_each_cannot_tell_has_advice_for_the_page_and_no_clear_change_looks_different(load_page, clips_by_day):
    page = load_page("Ann")
    views = {}
    for code in get_args(ReasonCode):
        fields = {"score": 0.5, "threshold": 2.0, "speech_s": 9.0, "segments": (SegmentScore(0, 9, 0.5, None),)}
        reading = Reading(state="x", verdict="cannot_tell", reason_code=code, reason=f"Because {code}.", **fields)
        page.route("**/detect?*", lambda route, _, reading=reading: route.fulfill(json=reading.to_dict()), times=1)
        choose_files(page, "#files", create_wav_file("short.wav", np.zeros(160)))
        expect(page.locator("#record")).to_be_enabled()
        expect_text(page, "#verdict-care", "nothing either way")
        views[code] = (page.inner_text("#verdict"), page.is_visible(".unjudged"), page.is_visible("#evidence"))
    text, *visibility = views.pop("between_thresholds")
    assert (text.startswith("No clear change"), visibility) == (True, [False, True])
    assert {tuple(visibility) for _, *visibility in views.values()} == {(True, False)}
    assert len({text for text, *_ in views.values()}) == len(views)

    page.get_by_role("radio", name="without a baseline").check()
    choose_files(page, "#files", clips_by_day[1][:3])
    expect_text(page, "#verdict-reason", "choose who is speaking")


def test_enrolment_reports_unusable_files_and_a_sitting_can_be_removed(
    load_page, live_server, clips_by_day, other_speaker_clips
):
    page, text = load_page("Ann"), {"name": "notes.txt", "mimeType": "text/plain", "buffer": b"text"}
    initial_counts = get_clip_counts(live_server)
    for name, files, problem in [
        ("Bob", clips_by_day[1][:1], "Nothing was saved. The recordings hold"),
        ("Ann", other_speaker_clips[0][:2], "not in the voice"),
        (
            "Ann",
            [
                text,
                create_wav_file("mute.wav", np.zeros(9999)),
                create_wav_file("good.wav", concatenate_clips(clips_by_day[1][:2])),
            ],
            "mute.wav: cannot",
        ),
    ]:
        page.get_by_label("Record a baseline for").fill(name)
        choose_files(page, "#enrol-files", files)
        expect_text(page, "#enrol-problem", problem)
    expect_text(page, "#enrol-problem", re.compile("notes.txt: (?!.*no speech).*audio"))
    page.get_by_text("Sittings of Ann (2)").click()
    page.get_by_role("button", name="Remove sitting").last.click()
    expect_text(page, "#sitting-title", "(1)")
    assert get_clip_counts(live_server) == initial_counts


def test_files_extend_the_selected_profile_and_an_existing_name_needs_confirmation(
    load_page, live_server, clips_by_day
):
    page = load_page("Liv")
    page.get_by_label("Record a baseline for").fill(" प्रिया")
    choose_files(page, "#enrol-files", clips_by_day[0][:6])
    expect(page.get_by_role("radio", name="प्रिया")).to_be_checked()
    initial_counts = get_clip_counts(live_server)
    page.get_by_role("radio", name="Liv").check()
    choose_files(page, "#enrol-files", clips_by_day[1][:2])
    expect_text(page, "#enrol-status", "Saved the baseline of Liv")
    assert (get_clip_counts(live_server), page.questions) == (initial_counts | {"Liv": initial_counts["Liv"] + 2}, [])

    for name, page.accepts_dialogs, selector, text in [
        ("a/b", None, "#enrol-problem", "Start the name"),
        ("प्रिया", False, "#enrol-problem", "Choose a name that differs"),
        ("liv", True, "#enrol-status", "Saved the baseline of Liv"),
    ]:
        page.get_by_label("Record a baseline for").fill(name)
        choose_files(page, "#enrol-files", clips_by_day[1][2:3])
        expect_text(page, selector, text)
    assert [question.split()[0] for question in page.questions] == ["प्रिया", "Liv"]
    assert get_clip_counts(live_server) == initial_counts | {"Liv": initial_counts["Liv"] + 3}


def test_a_reading_is_cleared_when_the_selected_profile_changes(load_page, clips_by_day):
    page = load_page("Ann", "Bob")
    expect(page.get_by_role("radio", name="without a baseline")).to_be_checked()
    for name, control in [("Ann", page.get_by_role("radio", name="Bob")), ("Bob", page.get_by_label("Delete Bob"))]:
        page.get_by_role("radio", name=name).check()
        choose_files(page, "#files", clips_by_day[1][:3])
        expect_text(page, "#verdict-figures", f"the baseline of {name}")
        control.click()
        expect_text(page, "#verdict-title", "No reading yet")
        expect(page.locator("#result h3:visible")).to_have_count(0)
    expect(page.get_by_role("radio", name="without a baseline")).to_be_checked()


def test_a_draft_survives_going_back_a_reload_an_unplugged_microphone_and_a_stopped_server(
    load_page, live_server, clips_by_day
):
    page = load_page()
    expect_text(page, "#enrol-form", "biometric data")
    start_enrolment(page, "Ann")
    record_sentences(page, clips_by_day[0], [1, 2])
    wait_for_prompt(page, 3)
    page.click("#enrol-back")
    record_sentences(page, clips_by_day[0], [2, 3])
    wait_for_prompt(page, 4)
    page.reload()
    expect_text(page, "#draft", "3 of 10 sentences by Ann")
    page.get_by_role("button", name="Go on reading").click()
    record_sentences(page, clips_by_day[0], [4, 5])
    wait_for_prompt(page, 6)
    page.evaluate(UNPLUG_SCRIPT)
    expect_text(page, "#enrol-problem", "microphone was disconnected")
    live_server.stop()
    page.get_by_role("button", name="Go on reading").click()
    record_sentences(page, clips_by_day[0], range(6, 11))
    expect_text(page, "#enrol-problem", UNREACHABLE_MESSAGE)
    live_server.start()
    page.get_by_role("button", name="Send again").click()
    expect_text(page, "#enrol-status", "Saved the baseline of Ann")
    expect(page.locator("#draft")).to_be_hidden()
    assert (get_clip_counts(live_server), page.evaluate("caches.keys()")) == ({"Ann": 10}, [])
    expect(page.get_by_role("button", name="Check in as Ann")).to_be_visible()  # The prompts were enrolled.


def test_a_short_or_silent_sentence_is_rejected_immediately(load_page, clips_by_day):
    page = load_page()
    start_enrolment(page, "Ann")
    wait_for_prompt(page, 1)
    feed_microphone(page, concatenate_clips(clips_by_day[0][:1])[:8000])
    page.click("#enrol-next")
    expect_text(page, "#enrol-problem", "too short")
    feed_microphone(page, np.zeros(32_000, np.int16))
    expect_text(page, "#enrol-problem", "microphone gives no sound")
    page.click("#enrol-next")
    record_sentences(page, clips_by_day[0], [1])
    wait_for_prompt(page, 2)
    page.click("#enrol-pause")
    expect_text(page, "#draft", "1 of 10")
    page.click("#draft-discard")
    expect(page.locator("#enrol-form")).to_be_visible()
    assert page.evaluate("caches.keys()") == []


def test_a_double_click_counts_once(load_page, clips_by_day):
    page = load_page("Ann")
    page.evaluate("clickIntervalMs = 1")
    start_recording(page, concatenate_clips(clips_by_day[1][:3]))
    page.dblclick("#stop")
    expect_text(page, "#verdict-figures", re.compile("^[1-9]"))
    page.click("#enrol-start")
    wait_for_prompt(page, 1)
    feed_microphone(page, concatenate_clips(clips_by_day[1][:1]))
    page.click("#enrol-next")
    wait_for_prompt(page, 2)
    feed_microphone(page, concatenate_clips(clips_by_day[1][1:2]))
    page.click("#enrol-next")
    page.click("#enrol-pause")
    expect_text(page, "#draft", "1 of 10")
    expect_text(page, "#verdict-figures", re.compile("^[1-9]"))


def test_a_recording_survives_a_stopped_server_a_frozen_one_and_a_new_token(load_page, live_server, clips_by_day):
    page = load_page("Ann")
    live_server.stop()
    start_recording(page, concatenate_clips(clips_by_day[2][:6]))
    expect_text(page, "#live-status", UNREACHABLE_MESSAGE)
    page.click("#stop")
    expect_text(page, "#check-problem", UNREACHABLE_MESSAGE)
    live_server.start(token="changed")
    with live_server.freeze():
        page.evaluate("hasFastTimers = true")
        page.click("#resend")
        expect_text(page, "#check-problem", UNREACHABLE_MESSAGE)
        page.evaluate("hasFastTimers = false")
    page.click("#resend")
    expect_text(page, "#check-problem", "token has changed")
    enter_token(page, "changed")
    expect(page.locator("#unlock")).to_be_hidden()
    page.click("#resend")
    expect_text(page, "#verdict-title", "Signs found")
    expect(page.locator("#unsent")).to_be_hidden()


def test_stop_does_not_wait_for_a_frozen_server(load_page, live_server, clips_by_day):
    page = load_page("Ann")
    with live_server.freeze():
        start_recording(page, concatenate_clips(clips_by_day[1][:1]))
        page.evaluate("hasFastTimers = true")
        page.click("#stop")
        expect_text(page, "#check-problem", UNREACHABLE_MESSAGE)
    page.accepts_dialogs = False
    page.click("#record")
    expect(page.locator("#resend")).to_be_enabled()
    assert "Discard it" in page.questions[0]


def test_a_silent_or_unplugged_microphone_is_reported_while_recording(load_page, clips_by_day):
    page = load_page("Ann")
    start_recording(page, np.zeros(48_000, np.int16))
    expect_text(page, "#live-problem", "microphone gives no sound")
    feed_microphone(page, concatenate_clips(clips_by_day[1][:3]))
    expect(page.locator("#live-problem")).to_be_empty()
    page.evaluate(UNPLUG_SCRIPT)
    expect_text(page, "#check-problem", "microphone was disconnected")
    expect_text(page, "#verdict-figures", re.compile("^[1-9]"))


def test_a_baseline_deleted_elsewhere_leaves_the_list(load_page, live_server, clips_by_day):
    page = load_page("Ann", "Bob")
    page.get_by_role("radio", name="Ann").check()
    live_server.send_request("DELETE", "/profiles/Ann")
    choose_files(page, "#files", clips_by_day[1][:1])
    expect_text(page, "#check-problem", "The baseline of Ann has been deleted")
    expect(page.get_by_role("radio")).to_have_count(2)
    live_server.send_request("DELETE", "/profiles/Bob")
    page.evaluate("dispatchEvent(new Event('focus'))")
    expect(page.get_by_role("radio")).to_have_count(0)


def test_a_dropped_file_that_is_not_audio_is_named_as_text(load_page):
    page = load_page()
    dropped = page.evaluate_handle(
        "() => { const d = new DataTransfer(); d.items.add(new File(['text'], '<b>x.wav')); return d; }"
    )
    page.dispatch_event("#choose", "drop", {"dataTransfer": dropped})
    expect_text(page, "#check-problem", "<b>x.wav")
    expect_text(page, "#verdict-title", "No reading yet")


def test_the_page_sends_and_shows_the_day_of_each_file(load_page, live_server, clips_by_day, tmp_path):
    page, paths = load_page(), [shutil.copy(clip, tmp_path) for clip in clips_by_day[0][:6]]
    for index, path in enumerate(paths):
        modified_time = datetime(2026, 3, 2 + index % 2, 23, 30).timestamp()
        os.utime(path, (modified_time, modified_time))
    page.get_by_label("Record a baseline for").fill("Ann")
    choose_files(page, "#enrol-files", paths)
    expect_text(page, "#profiles", "from 2 days")
    expect_text(page, "#sittings", re.compile("Mar 2, 2026.*Mar 3, 2026"))
    assert get_sitting_days(live_server) == ["2026-03-02", "2026-03-03"]


def test_a_draft_resumed_on_a_later_day_keeps_each_sentences_day(load_page, live_server, clips_by_day):
    page, today = load_page(), date.today()
    page.evaluate("(now) => void (Date.now = () => now)", 1000 * (datetime.combine(today, time()).timestamp() - 1))
    start_enrolment(page, "Ann")
    record_sentences(page, clips_by_day[0], [1, 2])
    wait_for_prompt(page, 3)
    page.reload()
    page.get_by_role("button", name="Go on reading").click()
    record_sentences(page, clips_by_day[0], range(3, 11))
    expect_text(page, "#enrol-status", "Saved the baseline of Ann")
    assert get_sitting_days(live_server) == [str(today - timedelta(days=1)), str(today)]


def perform_check_in(page, clips):
    """Read each prompt of a new check-in."""
    page.click("#check-in-start")
    expect(page.locator("#check-in-count")).to_be_visible()
    prompt_count = int(re.search(r"of (\d+)", page.inner_text("#check-in-count"))[1])
    for number in range(1, prompt_count + 1):
        expect_text(page, "#check-in-count", f"sentence {number} of")
        feed_microphone(page, concatenate_clips([clips[page.inner_text("#check-in-sentence")]]))
        page.keyboard.press("Enter")
    expect(page.locator("#verdict-next")).not_to_be_empty()


def test_a_driver_checks_in_from_a_link_and_a_replay_is_detected(
    load_page, live_server, prompted_clips, prompted_profile, monkeypatch
):
    monkeypatch.setattr(
        "sobervoice.server.check_ins.draw_prompts", lambda profile: draw_prompts(profile, random.Random(0))
    )
    prompted_profile.save(live_server.profiles / "Zoë.profile.json")
    page = load_page()
    live_server.start(token="s3cret")
    page.reload()
    enter_token(page, "s3cret")
    page.get_by_role("button", name="Create a link").click()
    expect(page.locator("#phone-url")).to_have_value(re.compile("#token="))
    page.evaluate("(url) => void (location.href = url)", page.input_value("#phone-url"))
    expect(page.locator("body")).to_have_class("driver")
    expect(page.locator("#baseline")).to_be_hidden()

    perform_check_in(page, prompted_clips[2])
    expect_text(page, "#verdict", re.compile("Signs found.*Do not drive", re.S))
    perform_check_in(page, prompted_clips[2])
    expect_text(page, "#verdict", re.compile("heard before.*Check in again", re.S))
    expect(page.locator("#history")).to_be_hidden()

    page.goto(live_server.url)
    enter_token(page, "s3cret")
    expect(page.locator("#history-rows tr")).to_contain_text(["heard before", "Signs found"])


def test_each_outcome_of_a_check_in_has_its_own_next_step(load_page):
    script = """async (codes) => {
      const { getCheckInOutcome } = await import("./page/messages.js");
      return codes.map((reason_code) => getCheckInOutcome({ verdict: "cannot_tell", reason_code }).title);
    }"""
    codes = [code for code in get_args(ReasonCode) if code != "out_of_distribution"]
    default_title, *titles = load_page().evaluate(script, ["out_of_distribution", *codes])
    assert default_title not in titles
