// Renders one participant: the form for an alcohol reading, their sittings, their consent and traits, and erasure.

import { cloneTemplate, getElement, setText, withErrorDisplay } from "./dom.js";
import { readTraits } from "./participant-list.js";
import * as api from "./study-api.js";
import { formatCount, formatDateTime, formatTime } from "./texts.js";

const DAY_MS = 24 * 3600 * 1000;

/** Renders `state.participant`. The forms are reset only on a new route. */
export function renderParticipant(state) {
  const { participant, isNewRoute } = state;
  const rows = participant.sittings.map((sitting) => createSittingRow(state, sitting));
  getElement("history").hidden = !rows.length;
  getElement("sittings").replaceChildren(...rows.reverse());
  if (!isNewRoute) return;
  renderReadingForm(state);
  renderDetails(participant);
  renderErasureForm(participant.code);
}

function createSittingRow(state, sitting) {
  const { code, prompts } = state.participant;
  const { id, number, reading, started, note, takes } = sitting;
  const row = cloneTemplate("sitting-row");
  const recordedCount = Object.keys(sitting.listed).length;
  const conversion = reading.permille === reading.value ? "" : ` (${reading.permille.toFixed(2)}\u00a0‰)`;
  row.querySelector("b").textContent = `Sitting ${number}: ${reading.text}${conversion} at ${formatTime(reading.time)}`;
  const details = [formatDateTime(started), `${recordedCount} of ${formatCount(prompts.length, "prompt")}`, note];
  row.querySelector("p").textContent = details.filter(Boolean).join(" · ");
  const canContinue = id === state.open_sitting && recordedCount < prompts.length;
  Object.assign(row.querySelector("a"), { href: `#${code}/${id}`, textContent: canContinue ? "Continue" : "Takes" });
  row.querySelector(".correct").onclick = () => {
    renderReadingForm(state, sitting);
    getElement("reading-form").elements.reading.focus();
  };
  row.querySelector(".delete").onclick = withErrorDisplay("reading-error", async () => {
    if (!confirm(`Permanently delete sitting ${number} of ${code} and ${formatCount(takes.length, "take")}?`)) return;
    await api.deleteSitting(code, id);
    renderReadingForm(state);
    await state.refreshView();
  });
  return row;
}

/** Prepares the form to correct `sitting` or, if that is undefined, to start a new one. */
function renderReadingForm(state, sitting) {
  const { code } = state.participant;
  const form = getElement("reading-form");
  const { reading, unit, time, note } = form.elements;
  const sittingId = sitting?.id ?? api.generateId();
  const initialTime = sitting ? formatTime(sitting.reading.time) : "";
  const unitOptions = Object.entries(state.units).map(([column, name]) => new Option(name, column));
  unit.replaceChildren(new Option("Choose…", ""), ...unitOptions);
  unit.value = sitting?.reading.unit ?? state.usual_unit ?? "";
  reading.value = sitting?.reading.value ?? "";
  time.value = initialTime;
  note.value = sitting?.note ?? "";
  setText("reading-title", sitting ? `${code}: correct sitting ${sitting.number}` : `${code}: new sitting`);
  setText("reading-save", sitting ? "Save correction" : "Start sitting");
  setText("reading-error", "");
  getElement("reading-cancel").hidden = !sitting;
  getElement("reading-cancel").onclick = () => renderReadingForm(state);
  form.oninput = () => (getElement("reading-warning").hidden = true);
  form.oninput();

  async function saveReading(confirmed) {
    const referenceDate = sitting ? new Date(sitting.started) : new Date();
    const readingTime = time.value && time.value !== initialTime ? findNearestDate(time.value, referenceDate) : null;
    const body = { value: reading.value, unit: unit.value, time: readingTime, note: note.value, confirmed };
    const { doubts: warnings } = await api.saveSitting(code, sittingId, body);
    getElement("reading-warning").hidden = !warnings.length;
    setText("reading-warning-text", warnings.join(" "));
    if (warnings.length) return;
    if (!sitting) return location.assign(`#${code}/${sittingId}`);
    renderReadingForm({ ...state, ...(await api.fetchStudy()) });
    await state.refreshView();
  }
  form.onsubmit = withErrorDisplay("reading-error", () => saveReading(false));
  getElement("confirm").onclick = withErrorDisplay("reading-error", () => saveReading(true));
}

/** Returns the date closest to `referenceDate` with the local time `timeOfDay` (HH:MM); a sitting may pass midnight. */
function findNearestDate(timeOfDay, referenceDate) {
  const date = new Date(referenceDate);
  date.setHours(...timeOfDay.split(":"), 0, 0);
  date.setDate(date.getDate() + Math.round((referenceDate - date) / DAY_MS));
  return date;
}

function renderDetails({ code, consent, traits, language }) {
  const form = getElement("traits-form");
  getElement("participant-details").open = false;
  getElement("stored-consent").lang = language;
  setText("consent-time", `Consent, given on ${formatDateTime(consent.time)}`);
  setText("stored-consent", consent.text);
  setText("participant-error", "");
  for (const name in traits) form.elements[name].value = traits[name] ?? "";
  form.oninput = () => setText("traits-status", "");
  form.oninput();
  form.onsubmit = withErrorDisplay("participant-error", async () => {
    await api.saveTraits(code, readTraits(form.elements));
    setText("traits-status", "Saved.");
  });
}

function renderErasureForm(code) {
  const form = getElement("erase-form");
  form.reset();
  form.onsubmit = withErrorDisplay("participant-error", async () => {
    if (form.elements.code.value.trim().toUpperCase() !== code) throw new Error(`To erase, type ${code}.`);
    const { other_files: otherFiles } = await api.eraseParticipant(code);
    const fileNote = otherFiles.length ? `, and these files in the study directory: ${otherFiles.join(", ")}` : "";
    setText("list-status", `${code} is erased. Check your backups and results${fileNote}.`);
    location.replace("#");
  });
}
