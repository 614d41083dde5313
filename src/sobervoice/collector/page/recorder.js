// Records a sitting, one prompt at a time. The participant sees this view, so it does not show the alcohol reading.

import { cloneTemplate, getElement, setText, withErrorDisplay } from "./dom.js";
import { NO_SIGNAL_MESSAGE, withMicrophone } from "./microphone.js";
import * as api from "./study-api.js";
import { PARTICIPANT_TEXTS, formatTime } from "./texts.js";

const STOP_DELAY_MS = 300; // participants press the button while they are still saying the last word
const FIRST_SAMPLES_TIMEOUT_MS = 4000;
const RETRY_INTERVAL_MS = 1000;
const MAX_DURATION_MARGIN_S = 2; // stops a take before it exceeds the server's limit
const NO_PROMPT = -1;
const SITTING_ENDED_MESSAGE = "This sitting has ended. For more takes, take a new reading and start a new sitting.";

let state, sitting, texts;
let promptIndex; // NO_PROMPT once all prompts are recorded
let isTakePending = false;

/** Returns whether a take is being recorded, or is not yet stored on the server. */
export const hasPendingTake = () => isTakePending;

const sleep = (durationMs) => new Promise((resolve) => setTimeout(resolve, durationMs));
const getTakePath = (takeId) => api.getTakePath(state.participant.code, sitting.id, takeId);

/** Renders the sitting `newState.sittingId`, or returns to the participant's view if it was deleted. */
export function renderRecorder(newState) {
  const { code, language, sittings } = newState.participant;
  state = newState;
  sitting = sittings.find(({ id }) => id === state.sittingId);
  if (!sitting) return location.replace(`#${code}`);
  texts = PARTICIPANT_TEXTS[language];
  getElement("prompt-panel").lang = getElement("record").lang = language;
  Object.assign(getElement("recorder-back"), { href: `#${code}`, textContent: `← Sittings of ${code}` });
  setText("recorder-title", `${code}, sitting ${sitting.number}`);
  if (state.isNewRoute) selectPrompt(findNextPrompt(NO_PROMPT));
  else renderPrompt();
}

/** Returns the first prompt index after `previousIndex` without a selected take, or else the first skipped one. */
function findNextPrompt(previousIndex) {
  const missingIndices = [...state.participant.prompts.keys()].filter((index) => !(index in sitting.listed));
  return missingIndices.find((index) => index > previousIndex) ?? missingIndices[0] ?? NO_PROMPT;
}

function selectPrompt(index, statusText = "") {
  promptIndex = index;
  setText("recorder-status", statusText);
  setText("recorder-error", "");
  renderPrompt();
}

function renderPrompt() {
  const { prompts } = state.participant;
  const prompt = prompts[promptIndex];
  const isSittingOpen = state.open_sitting === sitting.id;
  const takes = sitting.takes.filter((take) => take.prompt === promptIndex);
  const instruction = isSittingOpen ? texts[prompt?.kind] : SITTING_ENDED_MESSAGE;
  getElement("prompt-buttons").replaceChildren(...prompts.map((_, index) => createPromptButton(index)));
  setText("instruction", prompt ? instruction : "");
  setText("prompt", prompt?.text ?? texts.done);
  getElement("controls").hidden = !prompt || !isSittingOpen;
  getElement("done").hidden = Boolean(prompt);
  getElement("takes").replaceChildren(...takes.map(createTakeRow).reverse());
  if (isTakePending) return;
  setRecordButton(takes.length ? texts.recordAgain : texts.record, withErrorDisplay("recorder-error", recordTake));
}

function createPromptButton(index) {
  const button = Object.assign(document.createElement("button"), { textContent: index + 1, disabled: isTakePending });
  const isRecorded = index in sitting.listed;
  button.classList.toggle("recorded", isRecorded);
  button.setAttribute("aria-label", `Prompt ${index + 1}${isRecorded ? ", recorded" : ""}`);
  if (index === promptIndex) button.setAttribute("aria-current", "step");
  button.onclick = () => {
    selectPrompt(index);
    getElement("prompt-buttons").children[index].focus();
  };
  return button;
}

const formatQuality = ({ speech_s, level_db, background_db }) =>
  `${speech_s.toFixed(1)} s of speech, level ${level_db.toFixed(0)} dB, background ${background_db.toFixed(0)} dB`;

function createTakeRow(take, index) {
  const row = cloneTemplate("take-row");
  const takePath = getTakePath(take.id);
  const isSelected = sitting.listed[take.prompt] === take.id;
  const problemSummary = take.quality.problem?.split(/[.:]/)[0] ?? "";
  const setClickHandler = (selector, handler) => {
    row.querySelector(selector).onclick = withErrorDisplay("recorder-error", handler);
  };
  row.inert = isTakePending;
  row.querySelector("b").textContent =
    `Take ${index + 1} at ${formatTime(take.time)}: ${isSelected ? "in use" : "not used"}`;
  row.querySelector("p").textContent = `${formatQuality(take.quality)}. ${problemSummary}`;
  row.querySelector(".use").hidden = isSelected;
  setClickHandler(".play", async () => {
    const player = getElement("player");
    URL.revokeObjectURL(player.src);
    player.src = URL.createObjectURL(await api.fetchTakeAudio(takePath));
    await player.play();
  });
  setClickHandler(".use", async () => {
    await api.selectTake(takePath);
    await state.refreshView();
    selectPrompt(findNextPrompt(take.prompt), `Prompt ${take.prompt + 1} uses take ${index + 1}.`);
  });
  setClickHandler(".delete", async () => {
    if (!confirm(`Permanently delete take ${index + 1}?`)) return;
    await api.deleteTake(takePath);
    await state.refreshView();
  });
  return row;
}

/** Without a `handler` the button is marked with aria-disabled, because a disabled button loses keyboard focus. */
function setRecordButton(label, handler = null, isRecording = false) {
  const button = getElement("record");
  setText("record", label);
  button.onclick = handler;
  button.setAttribute("aria-disabled", !handler);
  button.classList.toggle("recording", isRecording);
}

async function recordTake() {
  const levelMeter = getElement("level");
  let take;
  isTakePending = true;
  getElement("player").pause();
  setRecordButton(texts.wait);
  selectPrompt(promptIndex);
  try {
    take = await uploadWithRetry(await withMicrophone(levelMeter, captureAudio));
    if (take) sitting.takes.push(take);
    if (take?.accepted) sitting.listed[promptIndex] = take.id;
  } finally {
    isTakePending = false;
    levelMeter.value = levelMeter.min;
    renderPrompt();
  }
  if (take?.accepted) {
    selectPrompt(findNextPrompt(promptIndex), `Prompt ${promptIndex + 1} is saved: ${formatQuality(take.quality)}.`);
  }
  setText("recorder-error", take ? (take.quality.problem ?? describeMicrophoneChange(take)) : "");
  state.refreshView();
}

/** Browsers switch to another microphone silently, and a model would learn the difference between the devices. */
function describeMicrophoneChange(take) {
  const acceptedTakes = state.participant.sittings.flatMap(({ takes }) => takes).filter(({ accepted }) => accepted);
  const previousMicrophone = acceptedTakes.at(-2)?.microphone ?? take.microphone;
  if (previousMicrophone === take.microphone) return "";
  return `The microphone has changed, from “${previousMicrophone}” to “${take.microphone}”.`;
}

/** Records until the button is pressed or the take reaches its maximum duration. */
async function captureAudio(recorder) {
  await Promise.race([new Promise((resolve) => (recorder.onSamples = resolve)), sleep(FIRST_SAMPLES_TIMEOUT_MS)]);
  if (!recorder.durationS) throw new Error(NO_SIGNAL_MESSAGE);
  const startTimeMs = Date.now();
  const stopped = new Promise((resolve) => {
    setRecordButton(texts.stop, () => resolve(), true);
    recorder.onSamples = () => {
      if (recorder.durationS > state.max_take_s - MAX_DURATION_MARGIN_S) resolve();
    };
  });
  const disconnectMessage = await Promise.race([stopped, recorder.disconnected]);
  if (disconnectMessage) throw new Error(`${disconnectMessage} Connect it, and record this prompt again.`);
  setRecordButton(texts.wait);
  await sleep(STOP_DELAY_MS);
  if (recorder.isSilent) throw new Error(NO_SIGNAL_MESSAGE);
  return { wavFile: recorder.takeWavFile("take.wav"), microphone: recorder.label, startTimeMs };
}

/** Retries after any error until the take is stored. Returns undefined if the experimenter discards it. */
async function uploadWithRetry({ wavFile, microphone, startTimeMs }) {
  const takePath = getTakePath(api.generateId());
  const discardButton = getElement("discard");
  const discarded = new Promise((resolve) => (discardButton.onclick = () => resolve(true)));
  try {
    do {
      try {
        const query = { prompt: promptIndex, age_s: Math.max(0, Date.now() - startTimeMs) / 1000, microphone };
        return await api.uploadTake(takePath, query, wavFile);
      } catch (error) {
        setText("recorder-error", `This take is not saved yet. ${error.message} Keep this page open: it keeps trying.`);
        discardButton.hidden = false;
      }
    } while (!(await Promise.race([discarded, sleep(RETRY_INTERVAL_MS)])));
  } finally {
    discardButton.hidden = true;
  }
}
