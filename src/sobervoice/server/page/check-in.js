// The check-in: fetches a challenge, records its prompts, and shows the reading with what to do next.

import * as api from "./api.js";
import { getElement, runExclusively, withErrorDisplay } from "./dom.js";
import { withMicrophone } from "./microphone.js";
import { getSelectedProfile, refreshProfiles } from "./profiles.js";
import { createPromptControls, recordPrompts } from "./prompt-recorder.js";
import { clearReading, showCheckIn } from "./reading.js";

const RETRYABLE_STATUSES = [0, 401, 408, 502, 503, 504];
let pendingCheckIn = null; // A recorded check-in that has no reading yet.

export function setUpCheckIn() {
  const createHandler = (action) => withErrorDisplay("check-problem", () => runExclusively(action));
  createPromptControls("check-in", "Cancel");
  getElement("check-in-start").onclick = createHandler(recordCheckIn);
  getElement("check-in-resend").onclick = createHandler(() => sendCheckIn(pendingCheckIn));
}

async function recordCheckIn() {
  const checkIn = { name: getSelectedProfile(), files: [], days: [] };
  setPendingCheckIn(null);
  clearReading();
  // The challenge is fetched after the microphone opens, which Safari allows only directly in the click.
  const isComplete = await withMicrophone(getElement("check-in-level"), async (recorder) => {
    const { id, prompts } = await api.createChallenge(checkIn.name);
    checkIn.challenge = id;
    const options = { prefix: "check-in", prompts, errorId: "check-problem", finishLabel: "Finish" };
    await recordPrompts(recorder, checkIn, options);
    return checkIn.files.length === prompts.length;
  });
  if (isComplete) await sendCheckIn(checkIn);
}

async function sendCheckIn(checkIn) {
  setPendingCheckIn(null);
  clearReading("Measuring…", "");
  let reading;
  try {
    reading = await api.sendCheckIn(checkIn);
  } catch (error) {
    clearReading();
    if (RETRYABLE_STATUSES.includes(error.status)) setPendingCheckIn(checkIn);
    throw error.status === 410 ? new Error("This check-in has expired or was sent already. Start a new one.") : error;
  }
  showCheckIn(reading);
  getElement("verdict").scrollIntoView({ block: "nearest" });
  // This also refreshes the history. If it fails, a later refresh shows the stored reading.
  if (!api.getTokenProfile()) await refreshProfiles().catch(() => {});
}

function setPendingCheckIn(checkIn) {
  pendingCheckIn = checkIn;
  getElement("check-in-unsent").hidden = !checkIn;
}
