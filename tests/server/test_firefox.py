import pytest

from tests.server.firefox import FIREFOX, open_firefox_tab

pytestmark = pytest.mark.skipif(not FIREFOX, reason="needs Firefox on the PATH")

# Firefox's fake microphone gives only a tone, so the page gets a real MediaStream that plays the chosen files.
PLAY_INTO_MICROPHONE = """
document.body.insertAdjacentHTML("beforeend", '<input id="speech" type="file" multiple>');
navigator.mediaDevices.getUserMedia = async () => {
  const context = new AudioContext();
  const microphone = context.createMediaStreamDestination();
  let time = context.currentTime + 0.5;
  for (const file of speech.files) {
    const buffer = await context.decodeAudioData(await file.arrayBuffer());
    const source = new AudioBufferSourceNode(context, { buffer });
    source.connect(microphone);
    source.start(time);
    time += source.buffer.duration + 1;
  }
  return microphone.stream;
};
"""


def test_unlock_enrol_record_and_check_files(live_server, clips_by_day, tmp_path):
    live_server.start(token="s3cret")
    with open_firefox_tab(tmp_path, {"media.cubeb.force_mock_context": True}) as tab:  # Mocks an audio output.
        tab.goto(live_server.url)
        tab.fill("#token", "s3cret")
        tab.click("#unlock button")
        tab.fill("#name", "Ann")
        tab.choose_files("#enrol-files", clips_by_day[0][:6])
        tab.wait_until("[name=profile]:checked", "element.value === 'Ann'")

        tab.evaluate(PLAY_INTO_MICROPHONE)
        tab.choose_files("#speech", clips_by_day[1][:3])
        tab.click("#record")
        tab.wait_until("#verdict-figures", "element.textContent.startsWith('So far')")
        tab.click("#stop")
        tab.wait_until(
            "#verdict",
            "element.dataset.verdict && /[1-9].* s of speech, against the baseline of Ann/.test(element.innerText)",
        )

        tab.wait_until("#record", "!element.disabled")
        tab.choose_files("#files", clips_by_day[2][:6])
        tab.wait_until("#verdict", "element.dataset.verdict === 'signs'")
        tab.wait_until("#spectrogram", "element.offsetParent")


def test_without_a_sound_output_recording_shows_an_error(live_server, tmp_path):
    with open_firefox_tab(tmp_path, {"media.cubeb.force_null_context": True}) as tab:
        tab.goto(live_server.url)
        tab.click("#record")
        tab.wait_until("#check-problem", "element.textContent.includes('without a sound output')")
        tab.wait_until("#record", "!element.disabled")
