// The client of the server's HTTP and WebSocket API.

import { sendRequest, token } from "./request.js";

/** The server's limits, as of the last `fetchServerInfo`. A profile's token cannot fetch them, and uses defaults. */
export let limits = { upload_bytes: 64 * 2 ** 20, upload_audio_s: 600 };

const getProfilePath = (name) => `profiles/${encodeURIComponent(name)}`;
const formatQuery = (parameters) => `?${new URLSearchParams(parameters)}`;

/** Return a form with one `audio` field for each of `files`, and one field for each value in `textFields`. */
export function buildForm(files, textFields = {}) {
  const form = new FormData();
  files.forEach((file) => form.append("audio", file));
  for (const [name, values] of Object.entries(textFields)) values.forEach((value) => form.append(name, value));
  return form;
}

/** Return the name in the current token if it is a profile's token, and otherwise null. */
export function getTokenProfile() {
  const hexName = token.match(/^\d+\.[0-9a-f]{64}((?:[0-9a-f]{2})+)$/)?.[1];
  if (!hexName) return null;
  return new TextDecoder().decode(Uint8Array.from(hexName.match(/../g), (byte) => parseInt(byte, 16)));
}

async function uploadFiles(path, files, textFields) {
  // A browser would report the server's early 413 as a lost connection.
  if (files.reduce((sum, file) => sum + file.size, 0) > limits.upload_bytes) {
    throw new Error(`That is more than the limit of ${limits.upload_bytes / 2 ** 20} MiB. Choose less.`);
  }
  return sendRequest("POST", path, buildForm(files, textFields));
}

export async function fetchServerInfo() {
  const [serverInfo] = await sendRequest("GET", "about");
  limits = serverInfo.limits;
  return serverInfo;
}

export async function listProfiles(parameters = {}) {
  const [profiles] = await sendRequest("GET", `profiles${formatQuery(parameters)}`);
  return profiles;
}

export const deleteProfile = (name) => sendRequest("DELETE", getProfilePath(name));

export const removeSitting = (name, id) =>
  sendRequest("DELETE", `${getProfilePath(name)}/sittings/${encodeURIComponent(id)}`);

/** Enrol `files` in the profile `name`. `days` (YYYY-MM-DD) and `prompts` have one value for each file. */
export async function enrolFiles({ name, extend, replace = false, force = false, files, days, prompts = [] }) {
  const path = getProfilePath(name) + formatQuery({ extend, replace, force });
  const [enrolment] = await uploadFiles(path, files, { day: days, prompt: prompts });
  return enrolment;
}

export async function issueToken(name) {
  const query = formatQuery({ expires_in_s: limits.token_life_s });
  const [profileToken] = await sendRequest("POST", `${getProfilePath(name)}/tokens${query}`);
  return profileToken;
}

export async function createChallenge(name) {
  const [challenge] = await sendRequest("POST", `${getProfilePath(name)}/challenges`);
  return challenge;
}

export async function sendCheckIn({ name, challenge, files }) {
  const [reading] = await uploadFiles(`${getProfilePath(name)}/check-ins${formatQuery({ challenge })}`, files);
  return reading;
}

export async function listCheckIns(name) {
  const [readings] = await sendRequest("GET", `${getProfilePath(name)}/check-ins`);
  return readings;
}

/** Return an error for each unreadable file, followed by one reading for the other files. */
export const classifyFiles = (files, profile) =>
  uploadFiles(`detect${formatQuery({ together: true, segments: true, profile })}`, files);

/** Open a stream and return its `push(pcm)` and `close()`. Neither blocks, so a hung server cannot stall recording. */
export function openStream(sampleRate, profile, onReading, onError) {
  const url = new URL(`stream${formatQuery({ rate: sampleRate, profile, token })}`, location.href);
  const socket = new WebSocket(url.href.replace("http", "ws"));
  const pendingBlocks = [];
  let errorMessage;
  socket.onmessage = ({ data }) => {
    const message = JSON.parse(data);
    if (message.error) errorMessage = message.error;
    else onReading(message);
  };
  socket.onclose = async () => onError(errorMessage ?? (await diagnoseDisconnection()));
  return {
    push(pcm) {
      if (socket.readyState <= WebSocket.OPEN) pendingBlocks.push(pcm);
      if (socket.readyState === WebSocket.OPEN) pendingBlocks.splice(0).forEach((block) => socket.send(block));
    },
    close() {
      socket.onmessage = socket.onclose = null;
      socket.close();
    },
  };
}

/** Return why a WebSocket closed. Browsers hide the cause, but an HTTP request reveals it. */
const diagnoseDisconnection = () =>
  sendRequest("GET", getTokenProfile() ? "health" : "about").then(
    () => "The connection was cut.",
    (error) => error.message,
  );
