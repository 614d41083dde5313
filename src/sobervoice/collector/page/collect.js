// Routes the URL's hash (#, #new, #CODE or #CODE/SITTING) to a view.

import { getElement, setText, withErrorDisplay } from "./dom.js";
import { renderConsentForm, renderParticipantList } from "./participant-list.js";
import { renderParticipant } from "./participant.js";
import { hasPendingTake, renderRecorder } from "./recorder.js";
import { startPage } from "./request.js";
import * as api from "./study-api.js";

// The key is the ID of the view's element.
const RENDERERS = {
  "list-view": renderParticipantList,
  "consent-view": renderConsentForm,
  "participant-view": renderParticipant,
  "recorder-view": renderRecorder,
};
let renderedHash = null;

function selectViewId(code, sittingId) {
  if (sittingId) return "recorder-view";
  if (code === "new") return "consent-view";
  return code ? "participant-view" : "list-view";
}

/** Renders the current route from the server's state. Form input is kept unless the route has changed. */
async function renderRoute() {
  if (hasPendingTake()) return history.replaceState(null, "", renderedHash);
  const { hash } = location;
  const [code, sittingId] = hash.slice(1).split("/");
  const viewId = selectViewId(code, sittingId);
  const study = await api.fetchStudy();
  let participantState;
  try {
    if (code && viewId !== "consent-view") participantState = await api.fetchParticipant(code);
  } catch (error) {
    if (![404, 422].includes(error.status)) throw error;
    return location.replace("#"); // the participant was erased, possibly in another tab
  }
  if (hash !== location.hash || hasPendingTake()) return;
  const isNewRoute = hash !== renderedHash;
  renderedHash = hash;
  setText("notices", study.notices.join("\n"));
  setText("study-location", `Recordings are kept in ${study.folder}`);
  RENDERERS[viewId]({ ...study, ...participantState, sittingId, isNewRoute, refreshView });
  for (const id in RENDERERS) getElement(id).hidden = id !== viewId;
  if (isNewRoute) getElement(viewId).querySelector("h2").focus();
}

const refreshView = withErrorDisplay("page-problem", renderRoute);

addEventListener("hashchange", refreshView);
addEventListener("beforeunload", (event) => {
  if (hasPendingTake()) event.preventDefault();
});
document.addEventListener("visibilitychange", () => {
  if (!document.hidden && renderedHash !== null) refreshView();
});
document.addEventListener("submit", (event) => event.preventDefault());
// A link that failed while the server was down fires no hashchange when it is clicked again.
document.addEventListener("click", ({ target }) => {
  if (target.closest("a")?.hash === location.hash) refreshView();
});
startPage(renderRoute);
