// Displays a reading: the verdict with its caveat, and the markers relative to the baseline.

import { clearChart } from "./chart.js";
import { cloneTemplate, getElement, setText } from "./dom.js";
import { getCheckInOutcome, getReasonMessage, isScored } from "./messages.js";

export const RECORDING_MESSAGE = "The reading comes when you press Stop.";
const GAUGE_RANGE_STD = 6;
const CAVEATS = {
  signs: "Signs in a voice are not proof of their cause.",
  no_signs: "This does not mean that anyone is sober or fit to drive.",
  cannot_tell: "This says nothing either way.",
};

const formatValue = (value) => String(Math.abs(value) >= 100 ? Math.round(value) : Number(value.toPrecision(3)));

export function clearReading(title = "No reading yet", text = "Check in, or record or choose some speech.") {
  showVerdict("", title, text, "");
  showMarkers([]);
  clearChart();
  getElement("spectrogram-part").hidden = true;
}

export function showReading(reading, profile) {
  const { state, verdict, score, threshold, markers, bac, notes = [] } = reading;
  const titles = { signs: `Signs found: ${state}`, no_signs: "No signs found in this speech" };
  const hasScore = isScored(reading);
  const details = [describeSpeech(reading, profile)];
  if (hasScore && threshold !== null) {
    details.push(`Score ${score.toFixed(1)}; signs begin at ${threshold.toFixed(1)}.`);
  }
  if (bac) {
    const range = `${bac.low_permille.toFixed(1)} to ${bac.high_permille.toFixed(1)}`;
    details.push(`A rough guess from the voice, not a measurement: ${range} per mille.`);
  }
  const { title = titles[verdict], text } = getReasonMessage(reading);
  showVerdict(verdict, title, text, [...details, ...notes].join(" "));
  getElement("verdict").classList.toggle("unjudged", !hasScore);
  showMarkers(hasScore ? (markers ?? []) : []);
}

export function showCheckIn(reading) {
  const { title, nextStep } = getCheckInOutcome(reading);
  showReading(reading, reading.profile);
  setText("verdict-title", reading.verdict === "signs" ? `${title}: ${reading.state}` : title);
  setText("verdict-next", nextStep);
  if (reading.reason_code) setText("verdict-reason", ""); // The next step replaces the advice for files.
}

/** Show a stream's speech duration and any quality issue, but no verdict, which the final one could contradict. */
export function showProgress(reading, profile) {
  const hasQualityIssue = !isScored(reading) && reading.reason_code !== "too_little_speech";
  const message = hasQualityIssue ? getReasonMessage(reading).text : RECORDING_MESSAGE;
  showVerdict("", "Listening…", message, `So far: ${describeSpeech(reading, profile)}`);
}

const describeSpeech = ({ speech_s }, profile) =>
  `${speech_s.toFixed(1)} s of speech${profile ? `, against the baseline of ${profile}` : ""}.`;

function showVerdict(verdict, title, reason, details) {
  getElement("verdict").dataset.verdict = verdict;
  getElement("verdict").classList.remove("unjudged");
  setText("verdict-title", title);
  setText("verdict-next", "");
  setText("verdict-reason", reason);
  setText("verdict-care", CAVEATS[verdict] ?? "");
  setText("verdict-figures", details);
}

function showMarkers(markers) {
  getElement("marker-part").hidden = !markers.length;
  getElement("marker-help").hidden = markers.every(({ deviations }) => deviations === null);
  getElement("markers").replaceChildren(...markers.map(createMarkerRow));
}

function createMarkerRow({ name, value, unit, text, baseline, deviations }) {
  const row = cloneTemplate("marker-row");
  row.querySelector("b").textContent = name.replaceAll("_", " ");
  row.querySelector("span").textContent = `${formatValue(value)} ${unit}`;
  const isRatio = name === "duration"; // Its baseline is always 1.
  if (baseline !== null) row.querySelector("p").textContent = isRatio ? text : `${text} (${formatValue(baseline)})`;
  row.querySelector(".gauge").hidden = deviations === null;
  row.querySelector("i").style.left = `${50 + 50 * Math.max(-1, Math.min(1, deviations / GAUGE_RANGE_STD))}%`;
  return row;
}
