// HTTP requests and the token form, for both pages. The token is kept only in this tab's memory.

import { getElement, setText, withErrorDisplay } from "./dom.js";

const UNREACHABLE_MESSAGE = "The server does not answer. Check that it is running, and your connection.";
const PROXY_ERROR_MESSAGES = {
  413: "That is more than the server's proxy accepts.",
  502: UNREACHABLE_MESSAGE,
  504: UNREACHABLE_MESSAGE,
};
const WRONG_TOKEN_MESSAGE = "That is not this server's token.";
const CHANGED_TOKEN_MESSAGE = "The token has changed or expired. Enter the new one at the top of the page.";
const HEALTH_CHECK_INTERVAL_MS = 3000;
const HEALTH_CHECK_TIMEOUT_MS = 10000;
const TOKEN_FORM_HTML = `
  <form id="unlock" class="card" hidden>
    <label for="token">This server needs its token</label>
    <div class="row">
      <input id="token" type="password" autocomplete="off" required>
      <button class="primary">Unlock</button>
    </div>
  </form>`;

export let token = "";

/** A failed request. It has the HTTP `status` (0 without a response) and the other fields of the error body. */
export class RequestError extends Error {
  constructor(status, { error, ...details }) {
    super(error);
    Object.assign(this, details, { status });
  }
}

/** Return the response's JSON values, one for each line. An upload's per-file errors are returned, not thrown. */
export async function sendRequest(method, path, body) {
  const { response, text } = await withHealthChecks(async (signal) => {
    const headers = token ? { Authorization: `Bearer ${token}` } : {};
    const response = await fetch(path, { method, body, headers, signal });
    return { response, text: await response.text() };
  });
  const { status, ok, headers } = response;
  if (status === 204) return [];
  if (!headers.get("Content-Type")?.includes("json")) {
    const error = PROXY_ERROR_MESSAGES[status] ?? `The server failed with status ${status}.`;
    throw new RequestError(status, { error });
  }
  if (status === 401) {
    showTokenForm();
    throw new RequestError(status, { error: CHANGED_TOKEN_MESSAGE });
  }
  const values = text.trim().split("\n").map((line) => JSON.parse(line));
  if (!ok && !("file" in values[0])) throw new RequestError(status, values[0]);
  return values;
}

/** Call `send(signal)`, and abort it if a health check fails. An upload can take minutes, so it has no timeout. */
async function withHealthChecks(send) {
  const controller = new AbortController();
  pollHealth(controller);
  try {
    return await send(controller.signal);
  } catch {
    throw new RequestError(0, { error: UNREACHABLE_MESSAGE });
  } finally {
    controller.abort();
  }
}

async function pollHealth(controller) {
  while (true) {
    await new Promise((resolve) => setTimeout(resolve, HEALTH_CHECK_INTERVAL_MS));
    if (controller.signal.aborted) return;
    const timer = setTimeout(() => controller.abort(), HEALTH_CHECK_TIMEOUT_MS);
    await fetch("health", { signal: controller.signal }).catch(() => controller.abort());
    clearTimeout(timer);
  }
}

function showTokenForm() {
  if (!getElement("unlock").hidden) return;
  getElement("unlock").hidden = false;
  getElement("token").focus();
}

/**
 * Insert the token form before `main`, call `load` now and whenever a token is entered, and then show `main`.
 * The first call uses `initialToken`. Errors are displayed in the element #page-problem.
 */
export function startPage(load, initialToken = "") {
  token = initialToken;
  const main = document.querySelector("main");
  main.insertAdjacentHTML("beforebegin", TOKEN_FORM_HTML);
  const loadPage = async () => {
    await load();
    getElement("unlock").hidden = true;
    main.hidden = false;
  };
  getElement("unlock").onsubmit = withErrorDisplay("page-problem", async (event) => {
    event.preventDefault();
    const enteredToken = getElement("token").value.trim();
    token = /^[!-~]+$/.test(enteredToken) ? enteredToken : "?"; // fetch throws on an invalid header value.
    try {
      await loadPage();
    } catch (error) {
      throw error.status === 401 ? new Error(WRONG_TOKEN_MESSAGE) : error;
    }
  });
  loadPage().catch((error) => {
    if (error.status !== 401) setText("page-problem", error.message);
  });
}
