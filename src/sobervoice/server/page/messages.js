// Messages for reason codes and skipped files. The server's `reason` is replaced only to refer to this page's controls.

const REASON_TITLES = {
  between_thresholds: "No clear change",
  no_profile: "A baseline is needed",
  voice_unknown: "The baseline needs one more sitting",
  other_voice: "This sounds like someone else",
};
const REASON_TEXTS = {
  no_profile: "Under “Your baseline”, choose who is speaking, or give a name and read the ten sentences aloud.",
  voice_unknown: "It has no voiceprint yet, so this could be anyone. Under “Your baseline”, add a new recording.",
  other_voice: "The voice does not match the baseline. Check who is chosen, and that nobody else is talking.",
  too_little_speech: "There is too little speech. Record the whole passage, or choose several files at once.",
};

/** Return whether the speech passed the gates, even if its score lies between the thresholds. */
export const isScored = ({ reason_code }) => !reason_code || reason_code === "between_thresholds";

export function getReasonMessage({ reason_code, reason }) {
  if (!reason_code) return { text: reason };
  const title = REASON_TITLES[reason_code] ?? "This recording could not be judged";
  return { title, text: REASON_TEXTS[reason_code] ?? reason };
}

/** Return one line for each distinct error, with the names of the files that have it. */
export function formatSkippedFiles(skippedFiles) {
  const namesByError = new Map();
  for (const { file, error } of skippedFiles) namesByError.set(error, [...(namesByError.get(error) ?? []), file]);
  const lines = [...namesByError].map(([error, names]) => `${names.join(", ")}: ${error.replace("The audio: ", "")}`);
  return lines.join("\n");
}

const ASK_SUPERVISOR = "If this happens again, ask your supervisor";
// The title and the next step for each verdict or reason code of a check-in.
const CHECK_IN_OUTCOMES = {
  signs: ["Signs found", "Do not drive. Contact your supervisor, who can arrange a proper test."],
  no_signs: ["No signs found", "Your check-in is complete. If you have been drinking or feel unfit, do not drive."],
  between_thresholds: ["No clear result", `Check in once more. ${ASK_SUPERVISOR} before you drive.`],
  replayed: ["This recording was heard before", "Check in again, and speak the sentences yourself, now."],
  wrong_prompt: ["The sentences did not match", "Check in again. Read each sentence exactly as shown, then go on."],
  too_fast: ["That was much faster than usual", "Check in again, at your ordinary pace."],
  other_voice: ["The voice did not match", `Check in again, alone. ${ASK_SUPERVISOR} to enrol you again.`],
  no_speech: ["No speech was heard", "Check that the microphone is not muted or covered, then check in again."],
  too_little_speech: ["There was too little speech", "Check in again, and finish each sentence before you go on."],
  noise: ["It was too noisy", "Switch off the engine and the radio or move somewhere quiet, then check in again."],
  room: ["There was too much echo", "Hold the microphone closer or move to a smaller room, then check in again."],
  clipped: ["It was too loud", "Hold the microphone further away, then check in again."],
  band: ["The microphone sounds different", "Use the one you enrolled with, without a headset, and check in again."],
  dropouts: ["The sound kept cutting out", "Disconnect any wireless headset and close other apps. Check in again."],
  no_profile: ["A baseline is needed", "Ask your supervisor to enrol you."],
  voice_unknown: ["The baseline is incomplete", "Ask your supervisor to enrol you again."],
};
CHECK_IN_OUTCOMES.already_enrolled = CHECK_IN_OUTCOMES.replayed;
CHECK_IN_OUTCOMES.no_input = CHECK_IN_OUTCOMES.no_speech;
const DEFAULT_OUTCOME = ["This check-in could not be judged", `Check in again somewhere quiet. ${ASK_SUPERVISOR}.`];

/** Return the `title` of a check-in's reading, and the driver's `nextStep`. */
export function getCheckInOutcome({ verdict, reason_code }) {
  const [title, nextStep] = CHECK_IN_OUTCOMES[reason_code ?? verdict] ?? DEFAULT_OUTCOME;
  return { title, nextStep };
}
