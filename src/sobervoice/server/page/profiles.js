// The profile list, the selected profile and its sittings.

import * as api from "./api.js";
import { formatDay } from "./dates.js";
import { cloneTemplate, getElement, setText, withErrorDisplay } from "./dom.js";
import { refreshHistory } from "./history.js";
import { clearReading } from "./reading.js";
import { token } from "./request.js";

let profiles = [];
let selectedName = "";

export const getSelectedProfile = () => selectedName;

/** Select the profile of a profile's token, which can neither list profiles nor read their history. */
export function selectTokenProfile(name) {
  selectedName = name;
  showCheckInButton(name, true);
}

export async function setUpProfiles() {
  getElement("phone-link-create").onclick = withErrorDisplay("enrol-problem", showPhoneLink);
  await refreshProfiles();
  // With several profiles nothing is preselected, so that no voice is scored against another person's baseline.
  if (profiles.length === 1) selectProfile(profiles[0].name);
  getElement("profile-choice").onchange = ({ target }) => selectProfile(target.value);
  // Another tab may have changed the profiles.
  addEventListener("focus", refreshIfIdle);
  document.addEventListener("visibilitychange", refreshIfIdle);
}

function refreshIfIdle() {
  if (!document.hidden && !getElement("record").disabled) refreshProfiles().catch(() => {});
}

/** Fetch and show the profiles, then select `nameToSelect` or keep the current selection. */
export async function refreshProfiles(nameToSelect) {
  const fetchedProfiles = await api.listProfiles();
  // Replacing unchanged rows would lose the focus, and the click that activated the window.
  if (JSON.stringify(fetchedProfiles) !== JSON.stringify(profiles)) {
    getElement("profiles").replaceChildren(...fetchedProfiles.map(createProfileRow));
  }
  profiles = fetchedProfiles;
  getElement("profile-choice").hidden = !profiles.length;
  const isSelectionDeleted = selectedName && profiles.every(({ name }) => name !== selectedName);
  if (isSelectionDeleted) setText("enrol-status", `The baseline of ${selectedName} has been deleted.`);
  selectProfile(nameToSelect ?? selectedName);
}

/** Select a profile, and reset the name input and the reading if they belong to another one. */
function selectProfile(requestedName) {
  const profile = profiles.find(({ name, problem }) => name === requestedName && !problem);
  const { name = "", sittings = [], prompts = [] } = profile ?? {};
  if (name !== selectedName) {
    getElement("name").value = selectedName = name;
    getElement("replace").checked = false;
    getElement("phone-link").hidden = getElement("check-in-unsent").hidden = true;
    clearReading();
  }
  showCheckInButton(name, prompts.length > 0);
  refreshHistory(name).catch(() => {}); // The next refresh tries again.
  getElement("replace-part").hidden = !name;
  getElement("phone-part").hidden = !name || !token;
  document.querySelectorAll("[name=profile]").forEach((input) => (input.checked = input.value === name));
  getElement("sitting-part").hidden = !sittings.length;
  setText("sitting-title", `Sittings of ${name} (${sittings.length})`);
  const list = getElement("sittings");
  const renderKey = JSON.stringify([name, sittings]);
  if (list.dataset.renderKey !== renderKey) {
    list.replaceChildren(...sittings.map((sitting) => createSittingRow(name, sitting, sittings.length > 1)));
  }
  list.dataset.renderKey = renderKey;
}

function showCheckInButton(name, hasPrompts) {
  getElement("check-in-start").hidden = !hasPrompts;
  setText("check-in-start", `Check in as ${name}`);
  const unavailableHelp = "A check-in needs a baseline that was recorded with “Read aloud”.";
  const help = "Read a few sentences aloud, somewhere quiet, with the same microphone as for the baseline.";
  setText("check-in-help", hasPrompts ? help : unavailableHelp);
}

async function showPhoneLink() {
  const { token: profileToken, profile, expires } = await api.issueToken(selectedName);
  if (profile !== selectedName) return;
  getElement("phone-url").value = new URL(`#token=${profileToken}`, location.href).href;
  setText("phone-help", `Anyone with this link can check in as ${profile} until ${formatDay(expires.slice(0, 10))}.`);
  getElement("phone-link").hidden = false;
  getElement("phone-url").select();
}

function createProfileRow({ name, speech_s, sittings, problem }) {
  const row = cloneTemplate("profile-row");
  const [input, button] = row.querySelectorAll("input, button");
  input.value = row.querySelector("b").textContent = name;
  input.disabled = Boolean(problem);
  const dayCount = new Set(sittings.map(({ day }) => day)).size;
  row.querySelector("small").textContent =
    problem ?? `${Math.round(speech_s)} s of speech, from ${dayCount} ${dayCount === 1 ? "day" : "days"}`;
  button.ariaLabel = `Delete ${name}`;
  button.onclick = createDeleteHandler(`the baseline of ${name}`, () => api.deleteProfile(name));
  return row;
}

function createSittingRow(name, { id, day, speech_s, supervised }, isRemovable) {
  const row = cloneTemplate("sitting-row");
  const button = row.querySelector("button");
  const description = `sitting ${id} of ${formatDay(day)}`;
  const source = supervised ? "" : ", from a check-in";
  row.querySelector("span").textContent = `${id}. ${formatDay(day)}: ${Math.round(speech_s)} s of speech${source}`;
  button.hidden = !isRemovable;
  button.ariaLabel = `Remove ${description}`;
  button.onclick = createDeleteHandler(`${description} from the baseline of ${name}`, async () => {
    await api.removeSitting(name, id);
    clearReading();
  });
  return row;
}

const createDeleteHandler = (description, deleteResource) =>
  withErrorDisplay("enrol-problem", async () => {
    if (!confirm(`Delete ${description}? This cannot be undone.`)) return;
    try {
      await deleteResource();
    } catch (error) {
      if (error.status !== 404) throw error; // A 404 means that it was deleted already.
    }
    await refreshProfiles();
    setText("enrol-status", `Deleted ${description}.`);
    getElement("name").focus();
  });
