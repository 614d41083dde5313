// Renders the list of participants, and the form that adds one with their consent.

import { cloneTemplate, getElement, setText, withErrorDisplay } from "./dom.js";
import * as api from "./study-api.js";
import { PARTICIPANT_TEXTS, formatCount } from "./texts.js";

/** Returns the traits in a form's elements. An empty field is null. */
export const readTraits = ({ age, sex }) => ({ age: age.value || null, sex: sex.value || null });

/** Renders a link for each of `participants`. */
export function renderParticipantList({ participants }) {
  const rows = participants.map(({ code, sittings, takes }) => {
    const row = cloneTemplate("participant-row");
    row.querySelector("a").href = `#${code}`;
    row.querySelector("b").textContent = code;
    row.querySelector("span").textContent = `${formatCount(sittings, "sitting")}, ${formatCount(takes, "take")}`;
    return row;
  });
  getElement("participant-list").replaceChildren(...rows);
  getElement("empty-list-note").hidden = rows.length > 0;
  getElement("list-view").onclick = ({ target }) => {
    if (target.closest("a")) setText("list-status", "");
  };
}

/** Resets the form on a new route, except for its language. `consent` holds the text for each language. */
export function renderConsentForm({ consent, isNewRoute }) {
  if (!isNewRoute) return;
  const form = getElement("consent-form");
  const { code, language, agreed } = form.elements;
  const previousLanguage = language.value;
  form.reset();
  setText("consent-error", "");
  language.value = previousLanguage;
  language.onchange = () => {
    agreed.checked = false;
    getElement("agreement").lang = language.value;
    setText("consent-title", PARTICIPANT_TEXTS[language.value].consent);
    setText("consent-text", consent[language.value]);
    setText("agreed-label", PARTICIPANT_TEXTS[language.value].agreed);
  };
  language.onchange();
  form.onsubmit = withErrorDisplay("consent-error", async () => {
    const summary = await api.addParticipant({
      code: code.value,
      language: language.value,
      traits: readTraits(form.elements),
      consent_text: getElement("consent-text").textContent,
    });
    location.replace(`#${summary.code}`);
  });
}
