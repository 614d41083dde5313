// Creates or extends a profile, from prompted sentences or from files.

import * as api from "./api.js";
import { getLocalDay } from "./dates.js";
import { getElement, runExclusively, setText, takeFiles, withErrorDisplay } from "./dom.js";
import { loadDraft, storeDraft } from "./draft.js";
import { formatSkippedFiles } from "./messages.js";
import { withMicrophone } from "./microphone.js";
import { getSelectedProfile, refreshProfiles } from "./profiles.js";
import { createPromptControls, recordPrompts } from "./prompt-recorder.js";
import { ENROLMENT_PROMPTS } from "./prompts.js";

const FORCE_QUESTION =
  "This speech shows signs of a change, and adding it could hide later ones. " +
  "Add it only if you know that the person is in their ordinary state. Add it?";
let currentDraft = null;

export async function setUpEnrolment() {
  createPromptControls("enrol", "Pause");
  const createHandler = (action) => withErrorDisplay("enrol-problem", () => runExclusively(action));
  const startRecording = createHandler(async () => recordAndSave({ ...(await resolveTarget()), files: [], days: [] }));
  getElement("enrol-form").onsubmit = (event) => {
    event.preventDefault();
    startRecording();
  };
  getElement("enrol-choose").onclick = () => {
    if (getElement("enrol-form").reportValidity()) getElement("enrol-files").click();
  };
  getElement("enrol-files").onchange = createHandler(async () => {
    const files = takeFiles(getElement("enrol-files"));
    const days = files.map((file) => getLocalDay(file.lastModified));
    if (files.length) await saveEnrolment({ ...(await resolveTarget()), files, days });
  });
  getElement("draft-continue").onclick = createHandler(() => recordAndSave(currentDraft));
  getElement("draft-discard").onclick = createHandler(async () => {
    if (confirm("Discard the sentences that were read?")) await updateDraft(null);
  });
  showDraft(await loadDraft());
}

/** Return `{name, extend, replace}` for the name input. An existing profile must be selected or confirmed. */
async function resolveTarget() {
  setText("enrol-status", "");
  const name = getElement("name").value.trim();
  const [existingProfile] = await api.listProfiles({ like: name });
  if (!existingProfile) return { name, extend: false };
  if (getElement("replace").checked) return confirmReplacement(existingProfile.name);
  return name === getSelectedProfile() ? { name, extend: true } : confirmSamePerson(existingProfile.name);
}

function confirmReplacement(name) {
  if (confirm(`Replace the whole baseline of ${name}? Their phone link and history are kept.`)) {
    return { name, extend: false, replace: true };
  }
  throw new Error("The baseline was not replaced.");
}

function confirmSamePerson(name) {
  if (confirm(`${name} already has a baseline. Is this the same person? OK adds to it.`)) return { name, extend: true };
  throw new Error(`Choose a name that differs from “${name}”, perhaps with a surname.`);
}

const isComplete = (draft) => draft.files.length === ENROLMENT_PROMPTS.length;

async function recordAndSave(draft) {
  if (!isComplete(draft)) {
    const options = {
      prefix: "enrol",
      prompts: ENROLMENT_PROMPTS,
      errorId: "enrol-problem",
      finishLabel: "Save baseline",
      onChange: () => updateDraft(draft.files.length ? draft : null),
    };
    await withMicrophone(getElement("enrol-level"), (recorder) => recordPrompts(recorder, draft, options));
  }
  if (!isComplete(draft)) return;
  await saveEnrolment({ ...draft, prompts: ENROLMENT_PROMPTS });
  await updateDraft(null);
}

async function updateDraft(draft) {
  await storeDraft(draft);
  showDraft(draft);
}

function showDraft(draft) {
  currentDraft = draft;
  getElement("draft").hidden = !draft;
  getElement("enrol-form").hidden = Boolean(draft);
  if (!draft) return;
  const progress = `${draft.files.length} of ${ENROLMENT_PROMPTS.length} sentences`;
  setText("draft-text", `Not saved yet: ${progress} by ${draft.name}, kept in this browser.`);
  setText("draft-continue", isComplete(draft) ? "Send again" : "Go on reading");
}

async function saveEnrolment(enrolment) {
  setText("enrol-status", "Measuring…");
  let profile;
  try {
    profile = await api.enrolFiles(enrolment).finally(() => setText("enrol-status", ""));
  } catch (error) {
    // `existing` names a profile that was created after `resolveTarget`.
    if (error.existing) return saveEnrolment({ ...enrolment, ...confirmSamePerson(error.existing) });
    if (error.reason_code === "signs" && confirm(FORCE_QUESTION)) return saveEnrolment({ ...enrolment, force: true });
    if (!error.skipped) throw error;
    throw new Error(`Nothing was saved. ${error.message}\n${formatSkippedFiles(error.skipped)}`, { cause: error });
  }
  getElement("replace").checked = false;
  setText("enrol-status", `Saved the baseline of ${profile.name}, with ${Math.round(profile.speech_s)} s of speech.`);
  setText("enrol-problem", formatSkippedFiles(profile.skipped));
  await refreshProfiles(profile.name).catch(() => {}); // The profile is saved; a later refresh will list it.
}
