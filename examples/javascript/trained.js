// The score and thresholds of a trained detector: step 7 of formulas.md.
import { computeWeightedMean, sum, sumSpeechSeconds } from "./statistics.js";
import { computeThresholdOffset } from "./thresholds.js";

const computeVariance = (distribution, count) => distribution.session_variance + distribution.segment_variance / count;

/** Return the amount of speech, in segments of the training set's average duration. */
const computeEffectiveCount = (segments, { segment_s }) =>
  Math.max(Math.min(segments.length, sumSpeechSeconds(segments) / segment_s), 0.1);

const computeMeanScore = (segments, { slope, offset }) =>
  slope * computeWeightedMean(segments, ({ raw }) => raw) + offset;

/** Return the training conditions whose acoustic ranges are nearest to those of `segments`. */
function selectNearestConditions(segments, conditions) {
  const computeDistanceDb = ([column, [low, high]]) => {
    const mean = computeWeightedMean(segments, (segment) => segment[column]);
    return Math.max(low - mean, mean - high, 0) || 0;
  };
  const distances = conditions.map(({ ranges }) => sum(Object.entries(ranges).map(computeDistanceDb)));
  return conditions.filter((_, index) => distances[index] <= Math.min(...distances));
}

/** Return `{score, upper, lower}`. `baseline` holds only the profile's segments that pass the gates. */
export function scoreWithCalibration(segments, baseline, calibration, falseAlarmBudget) {
  const { speaker_variance, sure_speaker_variance, pooled } = calibration;
  const count = computeEffectiveCount(segments, calibration);
  let [meanScore, shrinkage] = [computeMeanScore(segments, calibration), 0];
  if (baseline.length) {
    shrinkage = speaker_variance / computeVariance(calibration.baseline, computeEffectiveCount(baseline, calibration));
    meanScore -= shrinkage * (computeMeanScore(baseline, calibration) - calibration.baseline.mean);
  }
  const guaranteedReduction = shrinkage * (2 * sure_speaker_variance - speaker_variance);

  function computeOffset(distribution, budget) {
    if (distribution.speakers < calibration.min_speakers) return Infinity;
    const maxReduction = calibration.most_explained * distribution.session_variance;
    const components = {
      betweenVariance: distribution.session_variance - Math.min(guaranteedReduction, maxReduction),
      withinVariance: distribution.segment_variance / count,
      betweenSkewness: distribution.session_skewness,
      withinSkewness: distribution.segment_skewness / Math.sqrt(Math.max(count, 1)),
      speakerCount: distribution.speakers,
    };
    return computeThresholdOffset(components, budget);
  }

  const conditions = selectNearestConditions(segments, calibration.levels);
  const falseAlarmBound = Math.max(
    ...conditions.map(({ negative }) => negative.mean + computeOffset(negative, falseAlarmBudget)),
  );
  const missBound = Math.min(
    ...conditions.map(({ positive }) => positive.mean - computeOffset(positive, calibration.misses)),
  );
  const lower = Math.min(Math.max(falseAlarmBound, 0), missBound);
  const residualVariance = computeVariance(pooled, Math.max(count, 1)) - shrinkage * speaker_variance;
  const gain = computeVariance(pooled, 1) / residualVariance;
  return { score: gain * meanScore, upper: gain * Math.max(falseAlarmBound, lower), lower: gain * lower };
}
