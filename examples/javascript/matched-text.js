// The change of duration and pitch in speech that repeats enrolled sentences: step 6a of formulas.md.
import { clamp, computeWeightedMean, sum, sumSpeechSeconds } from "./statistics.js";

export const computeNoiseFactor = ({ snr_db }, { quiet_snr_db }) => Math.max(1 - snr_db / quiet_snr_db, 0) || 0;
export const computeReverberationFactor = ({ c50_db }, { dry_c50_db }) => Math.max(1 - c50_db / dry_c50_db, 0) || 0;

export const sumMatchedSeconds = (segments) => sum(segments.map(({ matched_s }) => matched_s));

/** Return the paired `segments`, or none if they hold too small a share of the speech. */
export function selectMatchedSegments(segments, { min_matched_share }) {
  const matchedSegments = segments.filter(({ matched_s }) => matched_s > 0);
  return sumMatchedSeconds(matchedSegments) >= min_matched_share * sumSpeechSeconds(segments) ? matchedSegments : [];
}

/** Return a marker's change of `size`, with the variances of its error for an unchanged speaker. */
export function createChange(size, betweenVariance, withinVariance) {
  const std = Math.sqrt(betweenVariance + withinVariance);
  return { size, std, z: size / std, withinFraction: withinVariance / std ** 2 };
}

/** Return the change of the marker `model` in `allSegments`. Its values are NaN without matched text. */
export function computeMatchedChange(allSegments, model, config) {
  const { column, factor, reach } = model;
  const segments = selectMatchedSegments(allSegments, config).filter((segment) => Number.isFinite(segment[column]));
  const computeMean = (getValue) => computeWeightedMean(segments, getValue, ({ matched_s }) => matched_s);
  const [recent, supervised] = [column, `supervised_${column}`].map((name) =>
    computeMean((segment) => clamp(factor * segment[name], -reach, reach)),
  );
  const supervisedError = model.day_deviation * Math.sqrt(computeMean((segment) => 1 / segment.supervised_day_count));
  const dayVariance = model.day_deviation ** 2;
  const samplingVariance = model.second_deviation ** 2 / Math.max(sumMatchedSeconds(segments), 0.1);
  const baselineVariance = (dayVariance + samplingVariance) * computeMean((segment) => 1 / segment.matched_day_count);
  const noiseStd = model.noise_deviation * computeMean((segment) => computeNoiseFactor(segment, config));
  const roomStd = model.room_deviation * computeMean((segment) => computeReverberationFactor(segment, config));
  const betweenVariance = dayVariance + baselineVariance + noiseStd ** 2 + roomStd ** 2;
  return createChange(Math.max(recent, supervised - supervisedError), betweenVariance, samplingVariance);
}
