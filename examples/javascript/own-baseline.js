// The score and thresholds of the built-in detector: step 8 of formulas.md.
import { computeMatchedChange, computeNoiseFactor, computeReverberationFactor, createChange } from "./matched-text.js";
import { clamp, computeMedian, computeWeightedMean, dot, sum, sumSpeechSeconds } from "./statistics.js";
import { computeNormalCdf, computeNormalQuantile, computeThresholdOffset } from "./thresholds.js";

/** Return the speaker's between-day variance: the marker model's prior, updated with the spread of the sittings. */
function estimateBetweenDayVariance(sittings, model, priorDayCount) {
  const priorVariance = model.day_deviation ** 2;
  const count = sittings.length;
  if (count < 2) return priorVariance;
  const grandMean = sum(sittings.map(({ mean }) => mean)) / count;
  const sampleVariance = sum(sittings.map(({ mean }) => (mean - grandMean) ** 2)) / (count - 1);
  const observedVariance = Math.max(0, sampleVariance - sum(sittings.map(({ variance }) => variance)) / count);
  const dayCount = new Set(sittings.map(({ day }) => day)).size;
  const degreesOfFreedom = (observedVariance > priorVariance ? count : dayCount) - 1;
  return (priorDayCount * priorVariance + degreesOfFreedom * observedVariance) / (priorDayCount + degreesOfFreedom);
}

/** Return the baseline's `mean`, and the `variance` of another day about it, including the mean's own error. */
function computeBaselineStatistics(baseline, getValue, model, config) {
  const sittings = [...Map.groupBy(baseline, ({ sitting }) => sitting).values()].map((segments) => ({
    day: segments[0].day,
    mean: computeWeightedMean(segments, getValue),
    variance: model.second_deviation ** 2 / sumSpeechSeconds(segments),
  }));
  const dayVariance = estimateBetweenDayVariance(sittings, model, config.prior_days);
  const precisions = sittings.map(({ variance }) => 1 / (dayVariance + variance));
  const weights = precisions.map((precision) => precision / sum(precisions));
  const dayWeights = [...Map.groupBy(weights, (_, index) => sittings[index].day).values()].map(sum);
  const samplingVariance = sum(sittings.map(({ variance }, index) => weights[index] ** 2 * variance));
  return {
    mean: dot(weights, sittings.map(({ mean }) => mean)),
    variance: dayVariance + samplingVariance + dayVariance * dot(dayWeights, dayWeights),
  };
}

/** Return the change of one marker from the baseline, with its standard deviation for an unchanged speaker. */
function computeMarkerChange(allSegments, allBaseline, model, config) {
  const { column, factor, reach } = model;
  const [segments, baseline] = [allSegments, allBaseline].map((rows) => rows.filter((row) => row[column] > 0));
  const median = factor * Math.log(computeMedian(allBaseline, column));
  const getValue = (segment) => clamp(factor * Math.log(segment[column]), median - reach, median + reach);
  const statistics = computeBaselineStatistics(baseline, getValue, model, config);

  const computeShift = (computeFactor) => {
    const getFactor = (segment) => computeFactor(segment, config);
    return computeWeightedMean(segments, getFactor) - computeWeightedMean(baseline, getFactor);
  };
  const noiseStd = model.noise_deviation * computeShift(computeNoiseFactor);
  const roomStd = model.room_deviation * computeShift(computeReverberationFactor);
  const withinVariance = model.second_deviation ** 2 / Math.max(sumSpeechSeconds(segments), 0.1);
  const size = computeWeightedMean(segments, getValue) - statistics.mean;
  return createChange(size, statistics.variance + noiseStd ** 2 + roomStd ** 2, withinVariance);
}

/** Return the changes of `tempo` and `pitch`: those of matched text if its tempo has the smaller error. */
function computeChanges(segments, baseline, { own_baseline: config, matching, decision }) {
  const hasTempo = sumSpeechSeconds(baseline.filter((row) => row[config.tempo.column] > 0)) >= decision.min_profile_s;
  const tempo = computeMarkerChange(segments, baseline, hasTempo ? config.tempo : config.syllable_tempo, config);
  const duration = computeMatchedChange(segments, matching.duration, matching);
  if (duration.std < tempo.std) {
    return { tempo: duration, pitch: computeMatchedChange(segments, matching.pitch, matching), isMatched: true };
  }
  return { tempo, pitch: computeMarkerChange(segments, baseline, config.pitch, config), isMatched: false };
}

/** Return the slowing below which, with pitch not raised, only the miss budget's share of small changes lies. */
function computeNegativeTempoThreshold(tempo, pitch, config) {
  const smallChange = config.tempo.small_change;
  const tempoStd = Math.hypot(tempo.std, config.response_spread * smallChange);
  const pitchStd = Math.hypot(pitch.std, config.response_spread * config.pitch.small_change);
  const unraisedFraction = computeNormalCdf((config.raised_semitones - config.pitch.small_change) / pitchStd);
  const z = computeNormalQuantile(Math.min(config.misses / unraisedFraction, 0.5));
  return Math.min(smallChange + z * tempoStd, smallChange / 2);
}

/** Return `{score, upper, lower, slowingZScore}` for `segments` against `baseline`. */
export function scoreAgainstBaseline(segments, baseline, settings) {
  const config = settings.own_baseline;
  const { pitch_weight } = config;
  const { tempo, pitch, isMatched } = computeChanges(segments, baseline, settings);
  const slack = isMatched ? config.matched_tempo_slack : config.tempo_slack;
  const norm = Math.hypot(1, pitch_weight);
  const score = Math.min((tempo.z + pitch_weight * pitch.z) / norm, tempo.z + slack);
  const withinVariance = (tempo.withinFraction + pitch_weight ** 2 * pitch.withinFraction) / norm ** 2 || 0.01;
  const components = { betweenVariance: 1 - withinVariance, withinVariance, speakerCount: config.measured_days };
  const upper = computeThresholdOffset(components, settings.decision.false_alarms);
  const tempoThreshold = computeNegativeTempoThreshold(tempo, pitch, config);
  const allowsNoSigns = pitch.size < config.raised_semitones && tempo.size < tempoThreshold;
  const lower = allowsNoSigns ? Math.min(tempoThreshold / tempo.std + slack, upper) : -Infinity;
  return { score, upper, lower, slowingZScore: tempo.z };
}
