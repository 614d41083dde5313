// The selected person's past check-ins, as a trend chart and a table.

import * as api from "./api.js";
import { drawTrend } from "./chart.js";
import { cloneTemplate, getElement, setText } from "./dom.js";
import { getCheckInOutcome, isScored } from "./messages.js";

let readings = [];
let shownName = "";
let latestRequestId = 0;

new ResizeObserver(drawScores).observe(getElement("history"));

/** Fetch and show the check-ins of the profile `name`, or hide the history if `name` is empty. */
export async function refreshHistory(name) {
  const requestId = ++latestRequestId;
  if (name !== shownName) showHistory(name, []);
  const fetchedReadings = name ? await api.listCheckIns(name) : [];
  if (requestId === latestRequestId) showHistory(name, fetchedReadings);
}

function showHistory(name, newReadings) {
  [shownName, readings] = [name, newReadings];
  getElement("history").hidden = !readings.length;
  setText("history-title", `Check-ins of ${name} (${readings.length})`);
  getElement("history-rows").replaceChildren(...readings.map(createRow));
  drawScores();
}

function drawScores() {
  const scoredReadings = readings.filter(isScored).reverse();
  getElement("trend-part").hidden = scoredReadings.length < 2;
  if (scoredReadings.length > 1) drawTrend(getElement("trend"), scoredReadings);
}

function createRow(reading) {
  const row = cloneTemplate("history-row");
  const [timeCell, outcomeCell, scoreCell, adaptedCell] = row.cells;
  row.dataset.verdict = reading.verdict;
  timeCell.textContent = new Date(reading.time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  outcomeCell.textContent = getCheckInOutcome(reading).title;
  scoreCell.textContent = isScored(reading) ? reading.score.toFixed(1) : "";
  adaptedCell.textContent = reading.adapted ? "yes" : "";
  return row;
}
