// The decision: from measured segments and an enrolled speaker to a reading.
import { findAbstentionReason } from "./abstention.js";
import { applyQualityGates, getGates, selectUsableBaseline } from "./gates.js";
import { computeMatchedChange, selectMatchedSegments, sumMatchedSeconds } from "./matched-text.js";
import { scoreAgainstBaseline } from "./own-baseline.js";
import { selectTargetSegments } from "./selection.js";
import { sumSpeechSeconds } from "./statistics.js";
import { scoreWithCalibration } from "./trained.js";

/** Return the reading for the measured `segments` of one person at one time. */
export function computeDecision(segments, speaker, settings) {
  const gateResults = applyQualityGates(segments, getGates(speaker.baseline, settings));
  const selection = selectTargetSegments(gateResults, settings.decision);
  const scores = scoreSegments(selection.scoredSegments, speaker.baseline, gateResults.gates, settings);
  const reasonCode = findAbstentionReason(segments, speaker, gateResults, selection, scores, settings.decision);
  const verdict = scores.score >= scores.upper ? "signs" : "no_signs";
  const matchedS = sumMatchedSeconds(selectMatchedSegments(selection.scoredSegments, settings.matching));
  return {
    verdict: reasonCode ? "cannot_tell" : verdict,
    reason_code: reasonCode,
    score: toFiniteOrNull(scores.score),
    threshold: toFiniteOrNull(scores.upper),
    lower_threshold: toFiniteOrNull(scores.lower),
    speech_s: Math.round(100 * sumSpeechSeconds(selection.scoredSegments)) / 100,
    ...(matchedS > 0 && { matched_s: Math.round(100 * matchedS) / 100 }),
    segments: segments.map((segment) => ({
      start_s: segment.start_s,
      end_s: segment.end_s,
      reason_code: getSegmentReasonCode(segment, gateResults, selection),
    })),
  };
}

const toFiniteOrNull = (value) => (Number.isFinite(value) ? value : null);

function scoreSegments(segments, baseline, gates, settings) {
  const { calibration, matching, decision } = settings;
  if (!calibration) return scoreAgainstBaseline(segments, baseline, settings);
  return {
    ...scoreWithCalibration(segments, selectUsableBaseline(baseline, gates), calibration, decision.false_alarms),
    slowingZScore: computeMatchedChange(segments, matching.duration, matching).z,
  };
}

function getSegmentReasonCode(segment, { failedGates }, { acceptedSegments }) {
  return failedGates.get(segment)?.reason_code ?? (acceptedSegments.includes(segment) ? null : "other_voice");
}
