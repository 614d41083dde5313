// Stores an unsaved enrolment in the browser, so that it survives a reload.
// If the Cache API is unavailable, the draft lasts only as long as the page.

import { buildForm } from "./api.js";
import { getLocalDay } from "./dates.js";

const CACHE_NAME = "sobervoice-draft";
const MAX_AGE_MS = 24 * 3600 * 1000;

/** Store `{name, extend, files, days}`, or delete the stored draft if `draft` is null. */
export const storeDraft = (draft) => (draft ? writeDraft(draft) : deleteDraft()).catch(() => null);

/** Return the stored draft, or null. */
export const loadDraft = () => readDraft().catch(() => null);

const deleteDraft = async () => caches.delete(CACHE_NAME);

async function writeDraft({ files, ...metadata }) {
  const form = buildForm(files);
  form.append("draft", JSON.stringify({ ...metadata, time: Date.now() }));
  const cache = await caches.open(CACHE_NAME);
  await cache.put("draft", new Response(form));
}

async function readDraft() {
  const response = await caches.match("draft", { cacheName: CACHE_NAME });
  const form = await response.formData();
  const { time, ...metadata } = JSON.parse(form.get("draft"));
  if (Date.now() - time >= MAX_AGE_MS) {
    await deleteDraft();
    return null;
  }
  const files = form.getAll("audio");
  return { days: files.map(() => getLocalDay(time)), ...metadata, files }; // An earlier release stored no `days`.
}
