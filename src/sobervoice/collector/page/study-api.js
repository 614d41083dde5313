// Calls the study's HTTP API. The server holds all state, so a reload or a second tab loses nothing.

import { sendRequest, token } from "./request.js";

async function sendJson(method, path, value) {
  const body = value && new Blob([JSON.stringify(value)], { type: "application/json" });
  const [result] = await sendRequest(method, path, body);
  return result;
}

const getParticipantPath = (code) => `participants/${encodeURIComponent(code)}`;
const getSittingPath = (code, sittingId) => `${getParticipantPath(code)}/sittings/${sittingId}`;
export const getTakePath = (code, sittingId, takeId) => `${getSittingPath(code, sittingId)}/takes/${takeId}`;

/** Returns 16 random hexadecimal digits. An ID from the client makes a repeated request idempotent. */
export const generateId = () => crypto.getRandomValues(new BigUint64Array(1))[0].toString(16).padStart(16, "0");

export const fetchStudy = () => sendJson("GET", "study");
export const addParticipant = (body) => sendJson("POST", "participants", body);
export const fetchParticipant = (code) => sendJson("GET", getParticipantPath(code));
export const saveTraits = (code, traits) => sendJson("PUT", `${getParticipantPath(code)}/traits`, traits);
export const eraseParticipant = (code) => sendJson("DELETE", getParticipantPath(code));
export const saveSitting = (code, sittingId, body) => sendJson("PUT", getSittingPath(code, sittingId), body);
export const deleteSitting = (code, sittingId) => sendJson("DELETE", getSittingPath(code, sittingId));
export const selectTake = (takePath) => sendJson("POST", `${takePath}/use`);
export const deleteTake = (takePath) => sendJson("DELETE", takePath);

/** Uploads `wavFile`, and returns the take's record with the result of its quality check. */
export async function uploadTake(takePath, query, wavFile) {
  const [take] = await sendRequest("PUT", `${takePath}?${new URLSearchParams(query)}`, wavFile);
  return take;
}

/** Returns the take's FLAC file as a Blob. An audio element cannot send the token itself. */
export async function fetchTakeAudio(takePath) {
  const response = await fetch(takePath, { headers: { Authorization: `Bearer ${token}` } });
  if (!response.ok) throw new Error((await response.json()).error);
  return response.blob();
}
