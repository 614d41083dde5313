// The rules by which a reading is `cannot_tell`: step 9 of formulas.md.
import { computeWeightedMean, sum, sumSpeechSeconds } from "./statistics.js";

/** Return the reason code of the first abstention rule that applies, or null. */
export function findAbstentionReason(segments, speaker, gateResults, selection, scores, config) {
  const { score, upper, lower, slowingZScore } = scores;
  if (!gateResults.speechSegments.length) return "no_speech";
  if (sumSpeechSeconds(speaker.baseline) < config.min_profile_s) return "no_profile";
  if (speaker.lacksVoiceprints) return "voice_unknown";
  if (selection.isGated) return findDominantGate(gateResults).reason_code;
  if (isNontargetSpeaker(selection, config)) return "other_voice";
  if (isLikelyMusic(segments, speaker, gateResults, config)) return "noise";
  if (sumSpeechSeconds(selection.scoredSegments) < config.min_speech_s) return "too_little_speech";
  if (!Number.isFinite(score)) return "out_of_distribution";
  if (slowingZScore < config.min_slowing_z_score && score < upper) return "too_fast";
  if (!(score >= upper || score < lower)) return "between_thresholds";
  return null;
}

/** Return the gate that rejects the most speech. */
function findDominantGate({ gates, failedGates, speechSegments }) {
  const rejectedS = gates.map((gate) =>
    sumSpeechSeconds(speechSegments.filter((segment) => failedGates.get(segment) === gate)),
  );
  return gates[rejectedS.indexOf(Math.max(...rejectedS))];
}

/** Return whether the target segments' mean margin is too low. The limit rises with other speakers' share. */
function isNontargetSpeaker({ targetSegments, mixingFactor }, { min_mean_voice, min_mixed_voice }) {
  const minMargin = min_mean_voice + (min_mixed_voice - min_mean_voice) * mixingFactor;
  return computeWeightedMean(targetSegments, ({ voice }) => voice) < minMargin;
}

/** Return whether the mean speech logit is too low. Without verification, the limit rises with non-speech audio. */
function isLikelyMusic(segments, speaker, { speechSegments, passedSegments }, config) {
  const musicSegments = speaker.isVerifiable ? [] : segments.filter((segment) => !speechSegments.includes(segment));
  const musicS = sum(musicSegments.map(({ start_s, end_s }) => Math.max(end_s - start_s - config.bump_s, 0)));
  const musicFraction = musicS / (musicS + sumSpeechSeconds(speechSegments));
  const minLogit = config.min_mean_speech_logit + config.more_logit_among_music * musicFraction;
  return computeWeightedMean(passedSegments, ({ speech_logit }) => speech_logit) < minLogit;
}
