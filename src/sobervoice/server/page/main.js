// The page's entry point.

import * as api from "./api.js";
import { setUpCheckIn } from "./check-in.js";
import { setUpDetection } from "./detect.js";
import { setText } from "./dom.js";
import { setUpEnrolment } from "./enrol.js";
import { refreshProfiles, selectTokenProfile, setUpProfiles } from "./profiles.js";
import { startPage, token } from "./request.js";

const BUILTIN_DESCRIPTION =
  "Compares your voice with your own baseline, on markers that studies tie to alcohol. " +
  "It has not been validated on intoxicated speech, and also responds to tiredness and illness.";

let isInitialized = false;
let tokenProfile = null;

async function loadPage() {
  // The two kinds of token get different pages.
  if (isInitialized && tokenProfile !== api.getTokenProfile()) return reloadWithToken();
  tokenProfile = api.getTokenProfile();
  await (tokenProfile ? loadDriverView() : loadSupervisorView());
  if (!isInitialized) {
    setUpCheckIn();
    setUpDetection();
  }
  isInitialized = true;
  ["check-problem", "enrol-problem"].forEach((id) => setText(id, "")); // Clear any request for a new token.
}

function loadDriverView() {
  document.body.classList.add("driver");
  setText("purpose", "Listens for signs of a change in your voice. Tiredness and illness can also cause one.");
  selectTokenProfile(tokenProfile);
}

async function loadSupervisorView() {
  const { state, needs_profile } = await api.fetchServerInfo();
  const trainedDescription = `Listens for signs of “${state}” speech. A baseline is optional.`;
  setText("purpose", needs_profile ? BUILTIN_DESCRIPTION : trainedDescription);
  if (isInitialized) return refreshProfiles();
  await setUpProfiles();
  await setUpEnrolment();
}

/** Reload the page. A profile's token goes into the URL, but the server's token never does. */
function reloadWithToken() {
  history.replaceState(null, "", api.getTokenProfile() ? `#token=${token}` : location.pathname);
  location.reload();
}

addEventListener("hashchange", () => location.reload());
// Browsers do not send a URL's fragment to the server, so a link can carry the token.
startPage(loadPage, new URLSearchParams(location.hash.slice(1)).get("token")?.replace(/[^!-~]/g, "?") ?? "");
