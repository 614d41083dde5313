// Gets a reading from the microphone or from files. A recording is uploaded as a file, so both give the same verdict.

import * as api from "./api.js";
import { addLiveScore, showFinalScore } from "./chart.js";
import { getElement, runExclusively, setText, takeFiles, withErrorDisplay } from "./dom.js";
import { formatSkippedFiles } from "./messages.js";
import { NO_SIGNAL_MESSAGE, withMicrophone } from "./microphone.js";
import { getSelectedProfile, refreshProfiles } from "./profiles.js";
import { PASSAGE } from "./prompts.js";
import { clearReading, RECORDING_MESSAGE, showProgress, showReading } from "./reading.js";
import { drawFiles, Spectrogram } from "./spectrogram.js";

const LIVE_SPECTROGRAM_S = 12;
const SILENCE_TIMEOUT_S = 2;
let pendingRecording = null; // A recording that has no reading yet.

export function setUpDetection() {
  const createHandler = (action) => withErrorDisplay("check-problem", (event) => runExclusively(() => action(event)));
  const handleDrop = createHandler((event) => classifyFiles([...event.dataTransfer.files]));
  getElement("record").onclick = createHandler(recordAndClassify);
  getElement("resend").onclick = createHandler(sendPendingRecording);
  getElement("choose").onclick = () => getElement("files").click();
  getElement("files").onchange = createHandler(() => classifyFiles(takeFiles(getElement("files"))));
  for (const type of ["dragover", "dragleave", "drop"]) {
    document.addEventListener(type, (event) => {
      event.preventDefault();
      document.body.classList.toggle("dragging", type === "dragover");
      if (type === "drop" && !getElement("choose").disabled) handleDrop(event);
    });
  }
  addEventListener("beforeunload", (event) => {
    if (pendingRecording || !getElement("live").hidden) event.preventDefault();
  });
  setText("passage", PASSAGE);
  clearReading();
}

async function recordAndClassify() {
  if (pendingRecording && !confirm("The last recording has no reading yet. Discard it and record again?")) return;
  const { file, warning } = await withMicrophone(getElement("level"), recordPassage);
  setPendingRecording(file);
  setText("check-problem", warning);
  await sendPendingRecording();
}

/** Record and stream until Stop. Return the WAV `file`, and a `warning` if the recording ended for another reason. */
async function recordPassage(recorder) {
  const profile = getSelectedProfile();
  showLiveView();
  const spectrogram = new Spectrogram(recorder.sampleRate, LIVE_SPECTROGRAM_S, `The last ${LIVE_SPECTROGRAM_S} s.`);
  const onReading = (reading) => {
    showProgress(reading, profile);
    addLiveScore(reading);
  };
  const onError = (message) => setText("live-status", `${message} Keep reading: the recording goes on, and is kept.`);
  const stream = api.openStream(recorder.sampleRate, profile, onReading, onError);
  const maxDurationS = Math.min(api.limits.upload_audio_s, api.limits.upload_bytes / 2 / recorder.sampleRate) - 1;
  const hasNoSignal = () => recorder.durationS > SILENCE_TIMEOUT_S && recorder.isSilent;
  const warning = await new Promise((resolve) => {
    getElement("stop").onclick = () => resolve("");
    recorder.disconnected.then((message) => resolve(`${message} The recording ends there.`));
    recorder.onSamples = (pcm) => {
      stream.push(pcm);
      spectrogram.push(Float32Array.from(pcm, (sample) => sample / 32768));
      setText("live-problem", hasNoSignal() ? NO_SIGNAL_MESSAGE : "");
      if (recorder.durationS > maxDurationS) resolve("The recording reached the longest that the server takes.");
    };
  });
  recorder.onSamples = () => {};
  stream.close();
  getElement("live").hidden = true;
  clearReading();
  if (hasNoSignal()) throw new Error(warning || NO_SIGNAL_MESSAGE);
  return { file: recorder.takeWavFile("recording.wav"), warning };
}

function showLiveView() {
  clearReading("Listening…", RECORDING_MESSAGE);
  setText("live-status", "");
  setText("live-problem", "");
  getElement("live").hidden = false;
  getElement("stop").focus({ preventScroll: true });
  getElement("live").scrollIntoView({ block: "nearest" });
}

function setPendingRecording(file) {
  pendingRecording = file;
  getElement("unsent").hidden = true;
}

async function sendPendingRecording() {
  try {
    await classifyFiles([pendingRecording]);
    setPendingRecording(null);
  } catch (error) {
    getElement("unsent").hidden = false;
    getElement("unsent").scrollIntoView({ block: "nearest" });
    throw error;
  }
}

async function classifyFiles(files) {
  if (!files.length) return;
  const profile = getSelectedProfile();
  clearReading("Measuring…", "");
  const results = await api.classifyFiles(files, profile).catch(async (error) => {
    clearReading();
    if (error.status !== 404) throw error;
    if (!api.getTokenProfile()) await refreshProfiles();
    throw new Error(`The baseline of ${profile} has been deleted. Choose who is speaking.`);
  });
  const fileErrors = results.filter((result) => result.error);
  if (fileErrors.length) setText("check-problem", formatSkippedFiles(fileErrors));
  const reading = results.find((result) => !result.error);
  if (!reading) return clearReading();
  showReading(reading, profile);
  showFinalScore(reading);
  getElement("verdict").scrollIntoView({ block: "nearest" });
  await drawFiles(files.filter(({ name }) => !fileErrors.some(({ file }) => file === name)));
}
