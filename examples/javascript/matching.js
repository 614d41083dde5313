// Compares a segment with the same sentences in a profile: steps 3b and 3c of formulas.md.
import { computeGarbageSimilarity, findAlignedRuns } from "./alignment.js";
import { clamp, computeWeightedMean, dot, sum } from "./statistics.js";
import { computeFrames, decodeTemplate } from "./template.js";

const getLogPitch = ({ pitch_hz }) => (pitch_hz > 0 ? Math.log(pitch_hz) : NaN);

/** The sentence templates of one speaker's `sittings`, which are oldest first. */
export class TextMatcher {
  #settings;
  #references;

  constructor(sittings, settings) {
    const { recent_day_count, max_supervised_sittings } = settings.matching;
    const { true: supervised = [], false: adapted = [] } = Object.groupBy(sittings, (sitting) => sitting.supervised);
    this.#settings = settings;
    this.#references = [
      ...selectReferences(adapted, recent_day_count, settings),
      ...selectReferences(supervised, max_supervised_sittings, settings),
    ];
  }

  get hasTemplates() {
    return this.#references.length > 0;
  }

  /** Return the matched-text columns for a segment's `template` and measured `values`; none if it is not paired. */
  compareSegment(template, values) {
    const matches = this.#alignTemplate(template);
    const supervisedMatches = matches.filter(({ supervised }) => supervised);
    if (!supervisedMatches.length) return {};
    const supervised = averageOverDays(supervisedMatches);
    let recent = supervised;
    if (matches.length > supervisedMatches.length) {
      const days = [...new Set(matches.map(({ day }) => day))].sort().slice(-this.#settings.matching.recent_day_count);
      recent = averageOverDays(matches.filter(({ day }) => days.includes(day)));
    }
    return {
      matched_s: values.speech_s * supervised.coverage,
      match_distance: supervised.distance,
      log_duration_ratio: recent.logDurationRatio,
      log_pitch_ratio: getLogPitch(values) - recent.logPitch,
      matched_day_count: recent.dayCount,
      supervised_log_duration_ratio: supervised.logDurationRatio,
      supervised_log_pitch_ratio: getLogPitch(values) - supervised.logPitch,
      supervised_day_count: supervised.dayCount,
    };
  }

  /** Return a match for each sitting with which `template` pairs. */
  #alignTemplate(template) {
    const config = this.#settings.matching;
    const query = computeFrames(template, this.#settings.template);
    const similarities = query.map(({ vector }) =>
      this.#references.map(({ frames }) => frames.map((frame) => dot(vector, frame.vector))),
    );
    const garbageSimilarities = similarities.map((rows) => computeGarbageSimilarity(rows.flat(), config));
    return this.#references.flatMap(({ day, supervised, frames }, index) => {
      const costs = similarities.map((rows, i) => rows[index].map((similarity) => garbageSimilarities[i] - similarity));
      const match = summarizeRuns(findAlignedRuns(costs, frames, config), query, frames, config);
      return match ? [{ day, supervised, ...match }] : [];
    });
  }
}

/** Return the frames of up to `maxCount` of the newest `sittings` that have templates. */
function selectReferences(sittings, maxCount, { template: templateConfig, matching }) {
  const newestSittings = sittings.filter(({ segments }) => segments.some(({ template }) => template)).reverse();
  let remainingCount = matching.max_reference_frames;
  return newestSittings.slice(0, maxCount).flatMap(({ day, supervised, segments }) => {
    const frames = [];
    for (const { template, values } of segments.filter(({ template }) => template)) {
      const segmentFrames = computeFrames(decodeTemplate(template, templateConfig), templateConfig);
      if (segmentFrames.length > remainingCount) break;
      remainingCount -= segmentFrames.length;
      for (const [index, frame] of segmentFrames.entries()) {
        const [isStart, isEnd] = [index < matching.edge_frames, segmentFrames.length - index <= matching.edge_frames];
        frames.push({ ...frame, isStart, isEnd, logPitch: getLogPitch(values) });
      }
    }
    return frames.length ? [{ day, supervised, frames }] : [];
  });
}

/** Return the comparison that the plausible `runs` give, or null. Durations count the reference's speech frames. */
function summarizeRuns(runs, query, frames, { max_duration_ratio }) {
  const sumWeights = (someFrames) => sum(someFrames.map(({ weight }) => weight));
  const pairs = [];
  let [queryDuration, referenceDuration] = [0, 0];
  for (const { queryStart, referenceIndices } of runs) {
    const pairedFrames = referenceIndices.map((index) => frames[index]);
    const spannedFrames = frames.slice(referenceIndices[0], referenceIndices.at(-1) + 1);
    const durations = [pairedFrames, spannedFrames].map((span) => span.filter(({ weight }) => weight > 0).length);
    if (Math.max(...durations) >= max_duration_ratio * Math.min(...durations)) continue;
    queryDuration += durations[0];
    referenceDuration += durations[1];
    for (const [offset, { vector, logPitch }] of pairedFrames.entries()) {
      const queryFrame = query[queryStart + offset];
      pairs.push({ weight: queryFrame.weight + 1e-6, distance: 1 - dot(queryFrame.vector, vector), logPitch });
    }
  }
  if (!pairs.length) return null;
  const computeMean = (key) => computeWeightedMean(pairs, (pair) => pair[key], ({ weight }) => weight);
  return {
    coverage: sumWeights(pairs) / (sumWeights(query) + 1e-6 * query.length),
    logDurationRatio: Math.log(queryDuration / referenceDuration),
    logPitch: computeMean("logPitch"),
    distance: computeMean("distance"),
  };
}

/** Return the means of `matches`, weighted by coverage with each day counted once, and the effective `dayCount`. */
function averageOverDays(matches) {
  const matchesByDay = Map.groupBy(matches, ({ day }) => day);
  const getWeight = ({ coverage, day }) => coverage / matchesByDay.get(day).length;
  const dayWeights = [...matchesByDay.values()].map((dayMatches) => sum(dayMatches.map(getWeight)));
  const keys = ["coverage", "logDurationRatio", "logPitch", "distance"];
  const means = keys.map((key) => [key, computeWeightedMean(matches, (match) => match[key], getWeight)]);
  return { ...Object.fromEntries(means), dayCount: sum(dayWeights) ** 2 / dot(dayWeights, dayWeights) };
}

/** Return what the distance of `segment` to the same enrolled sentences adds to its verification margin. */
export function computeMatchMargin(segment, config) {
  if (!(segment.matched_s > 0)) return 0;
  const computeRamp = (value, [low, high]) => clamp((value - low) / (high - low), 0, 1);
  const quality = computeRamp(segment.snr_db, config.snr_range_db) * computeRamp(segment.c50_db, config.c50_range_db);
  const weight = (quality * segment.matched_s) / segment.speech_s;
  const neutralDistance = config.neutral_distance + config.single_day_allowance / segment.supervised_day_count;
  const margin = config.margin_slope * weight * (neutralDistance - segment.match_distance);
  return margin < 0 ? margin * (1 - 1 / segment.matched_day_count) : margin;
}
