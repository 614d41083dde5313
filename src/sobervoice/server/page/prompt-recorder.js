// Records one file for each prompt, for enrolment and for check-ins.

import { getLocalDay } from "./dates.js";
import { cloneTemplate, getElement, setText } from "./dom.js";
import { NO_SIGNAL_MESSAGE } from "./microphone.js";

const MIN_PROMPT_S = 1.5;
const MAX_PROMPT_S = 30; // Only the end of a longer recording is kept.
const TOO_SHORT_MESSAGE = "That was too short for the sentence. Read it aloud, then go on.";

/** Insert the recorder's controls into `#PREFIX-reading`, with IDs that start with `prefix`. */
export function createPromptControls(prefix, stopLabel) {
  const controls = cloneTemplate("prompt-controls");
  controls.querySelectorAll("[data-id]").forEach((element) => (element.id = `${prefix}-${element.dataset.id}`));
  getElement(`${prefix}-reading`).append(controls);
  setText(`${prefix}-pause`, stopLabel);
}

/**
 * Add a file and its day to `draft` for each of `prompts`, until all are recorded or the user stops.
 * `onChange` is awaited after each step. Errors are displayed in the element `errorId`.
 */
export async function recordPrompts(recorder, draft, { prefix, prompts, errorId, finishLabel, onChange }) {
  const { files, days } = draft;
  recorder.maxDurationS = MAX_PROMPT_S;
  recorder.onSamples = () => {
    if (recorder.durationS > MIN_PROMPT_S) setText(errorId, recorder.isSilent ? NO_SIGNAL_MESSAGE : "");
  };
  setRecordingMode(prefix, true);
  try {
    while (files.length < prompts.length) {
      showPrompt(prefix, prompts, files.length, draft.name, finishLabel);
      const action = await waitForAction(prefix, recorder);
      if (action === "pause") return;
      const errorMessage = findRecordingError(recorder);
      const file = recorder.takeWavFile(`sentence ${files.length + 1}`);
      setText(errorId, action === "next" ? errorMessage : "");
      if (action === "back") {
        files.pop();
        days.pop();
      } else if (!errorMessage) {
        files.push(file);
        days.push(getLocalDay(Date.now()));
      }
      await onChange?.();
    }
  } finally {
    recorder.onSamples = () => {};
    setRecordingMode(prefix, false);
  }
}

/** Resolve to the button that is clicked next, or reject if the microphone is disconnected. */
function waitForAction(prefix, recorder) {
  return new Promise((resolve, reject) => {
    for (const action of ["next", "back", "pause"]) getElement(`${prefix}-${action}`).onclick = () => resolve(action);
    recorder.disconnected.then((message) => reject(new Error(message)));
  });
}

function findRecordingError(recorder) {
  if (recorder.durationS < MIN_PROMPT_S) return TOO_SHORT_MESSAGE;
  return recorder.isSilent ? NO_SIGNAL_MESSAGE : "";
}

function showPrompt(prefix, prompts, index, name, finishLabel) {
  setText(`${prefix}-count`, `${name}: sentence ${index + 1} of ${prompts.length}. Read it aloud in your usual voice.`);
  setText(`${prefix}-sentence`, prompts[index]);
  setText(`${prefix}-next`, index + 1 < prompts.length ? "Next sentence" : finishLabel);
  getElement(`${prefix}-back`).disabled = !index;
  getElement(`${prefix}-next`).focus();
}

function setRecordingMode(prefix, isRecording) {
  getElement(`${prefix}-idle`).hidden = isRecording;
  getElement(`${prefix}-reading`).hidden = !isRecording;
  if (isRecording) getElement(`${prefix}-reading`).parentElement.scrollIntoView();
  else document.activeElement.blur();
}
