// Charts of score against time: a stream's running score, a final reading's segments, and the trend of check-ins.

import { getElement, setText } from "./dom.js";
import { isScored } from "./messages.js";

const MARGIN = { left: 34, right: 28, top: 16, bottom: 22 };
const LIVE_HELP = "The score so far. It is tested again and again, so signs begin higher than in the final reading.";
const FINAL_HELP =
  "The solid line is the score of all the speech, which decides. " +
  "Pale bars score each stretch alone, with less to go on.";
const EXCLUDED_HELP = " Grey bars at the bottom were left out.";
const chart = getElement("evidence");
let liveReadings = [];
let finalReading = null;

new ResizeObserver(drawChart).observe(chart.parentElement);

export function clearChart() {
  [liveReadings, finalReading] = [[], null];
  drawChart();
}

export function addLiveScore(reading) {
  if (isScored(reading)) liveReadings.push(reading);
  drawChart();
}

export function showFinalScore(reading) {
  [liveReadings, finalReading] = [[], isScored(reading) ? reading : null];
  drawChart();
}

function drawChart() {
  getElement("evidence-part").hidden = !finalReading && !liveReadings.length;
  chart.replaceChildren();
  if (finalReading) drawFinalScore(finalReading);
  else if (liveReadings.length) drawLiveScores(liveReadings);
}

function drawLiveScores(readings) {
  const lastReading = readings.at(-1);
  const scores = readings.map(({ score }) => score);
  const { toX, toY } = drawAxes(chart, createTimeAxis(lastReading.time_s), scores, lastReading);
  const points = readings.map(({ time_s, score }) => [toX(time_s), toY(score)]);
  appendElement(chart, "path", { class: "score", d: `M${points.join("L")}` });
  points.forEach(([cx, cy]) => appendElement(chart, "circle", { cx, cy, r: 3.5 }));
  setText("evidence-help", LIVE_HELP);
}

function drawFinalScore(reading) {
  const segments = concatenateTimelines(reading.segments);
  const acceptedSegments = segments.filter(({ reason_code, score }) => !reason_code && score !== null);
  const scores = acceptedSegments.map(({ score }) => score);
  const timeAxis = createTimeAxis(segments.at(-1).end_s);
  const { toX, toY, bottom, drawHorizontalLine } = drawAxes(chart, timeAxis, scores, reading);
  for (const segment of segments) {
    const [className, y] = acceptedSegments.includes(segment) ? ["stretch", toY(segment.score)] : ["left-out", bottom];
    appendElement(chart, "path", { class: className, d: `M${toX(segment.start_s)},${y}H${toX(segment.end_s)}` });
  }
  drawHorizontalLine("whole", reading.score);
  setText("evidence-help", FINAL_HELP + (acceptedSegments.length < segments.length ? EXCLUDED_HELP : ""));
}

/** Draw the scores of `readings`, oldest first, into the SVG element `svg`, with the last reading's threshold. */
export function drawTrend(svg, readings) {
  svg.replaceChildren();
  const times = readings.map(({ time }) => Date.parse(time));
  const isWithinOneDay = times.at(-1) - times[0] < 24 * 3600 * 1000;
  const format = isWithinOneDay ? { timeStyle: "short" } : { month: "short", day: "numeric" };
  const timeAxis = { ticks: [times[0], times.at(-1)], formatTick: new Intl.DateTimeFormat([], format).format };
  const { toX, toY } = drawAxes(svg, timeAxis, readings.map(({ score }) => score), readings.at(-1));
  const points = readings.map(({ score }, index) => [toX(times[index]), toY(score)]);
  appendElement(svg, "path", { class: "score", d: `M${points.join("L")}` });
  points.forEach(([cx, cy], index) => appendElement(svg, "circle", { class: readings[index].verdict, cx, cy, r: 3.5 }));
}

const createTimeAxis = (endS) => ({ ticks: computeTicks(0, endS), formatTick: (tick) => `${tick} s` });

/** Return `segments` with the times of each recording shifted to follow those of the previous one. */
function concatenateTimelines(segments) {
  let [offsetS, endS] = [0, 0];
  return segments.map((segment, index) => {
    if (segment.recording !== segments[index - 1]?.recording) offsetS = endS;
    endS = offsetS + segment.end_s;
    return { ...segment, start_s: offsetS + segment.start_s, end_s: endS };
  });
}

/** Draw the grid, labels and threshold, and return the functions from times and scores to pixels. */
function drawAxes(chart, { ticks: timeTicks, formatTick }, scores, { score, threshold }) {
  const { width, height } = chart.getBoundingClientRect();
  const values = [0, 1, score, threshold ?? 0, ...scores];
  const scoreTicks = computeTicks(Math.min(...values), Math.max(...values));
  const [right, bottom] = [width - MARGIN.right, height - MARGIN.bottom];
  const toX = createScale(timeTicks, MARGIN.left, right);
  const toY = createScale(scoreTicks, bottom, MARGIN.top);
  const drawHorizontalLine = (className, value) =>
    appendElement(chart, "path", { class: className, d: `M${MARGIN.left},${toY(value)}H${right}` });
  for (const tick of scoreTicks) {
    drawHorizontalLine("grid", tick);
    appendElement(chart, "text", { x: MARGIN.left - 8, y: toY(tick) + 4, "text-anchor": "end" }, tick);
  }
  for (const tick of timeTicks) {
    appendElement(chart, "text", { x: toX(tick), y: height - 4, "text-anchor": "middle" }, formatTick(tick));
  }
  chart.ariaLabel = `The score is ${score.toFixed(1)}.`;
  if (threshold !== null) {
    drawHorizontalLine("threshold", threshold);
    const labelY = toY(threshold) + (score < threshold ? -5 : 14); // On the side opposite the score.
    appendElement(chart, "text", { class: "label", x: right, y: labelY, "text-anchor": "end" }, "signs begin");
    chart.ariaLabel += ` Signs begin at ${threshold.toFixed(1)}.`;
  }
  return { toX, toY, bottom, drawHorizontalLine };
}

/** Return about four round numbers that enclose the range from `low` to `high`. */
function computeTicks(low, high) {
  const minStep = Math.max((high - low) / 4, 0.25);
  const magnitude = 10 ** Math.floor(Math.log10(minStep));
  const step = magnitude * [1, 2, 5, 10].find((factor) => factor * magnitude >= minStep);
  const firstIndex = Math.floor(low / step);
  return Array.from({ length: Math.ceil(high / step) - firstIndex + 1 }, (_, index) => (firstIndex + index) * step);
}

function createScale(ticks, startPx, endPx) {
  return (value) => startPx + ((endPx - startPx) * (value - ticks[0])) / (ticks.at(-1) - ticks[0] || 1);
}

function appendElement(chart, tag, attributes, text = "") {
  const element = document.createElementNS(chart.namespaceURI, tag);
  Object.entries(attributes).forEach(([name, value]) => element.setAttribute(name, value));
  element.textContent = text;
  chart.append(element);
}
