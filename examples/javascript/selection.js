// The selection of the segments that are scored: step 5 of formulas.md.
import { sumSpeechSeconds } from "./statistics.js";

/**
 * Return the selection for the result of `applyQualityGates`:
 * `targetSegments` are not attributed to another speaker, and `acceptedSegments` also pass the gates with confidence.
 * `isGated` means that too little passed for a verdict; `scoredSegments` then include rejected ones.
 */
export function selectTargetSegments({ speechSegments, passedSegments }, config) {
  const targetSegments = speechSegments.filter(({ is_compared, voice }) => !is_compared || voice >= 0);
  const [speechS, targetS, passedS] = [speechSegments, targetSegments, passedSegments].map(sumSpeechSeconds);
  const requiredS = Math.max(config.min_speech_s, Math.min(config.min_owner_s, speechS - targetS));
  const isGated = speechS > passedS && (2 * passedS <= targetS || (passedS < requiredS && speechS >= requiredS));

  const nontargetS = sumSpeechSeconds(speechSegments.filter(({ voice }) => voice < 0));
  const mixingFactor = Math.min((2 * nontargetS) / speechS, 1);
  const minMargin = config.min_mixed_voice * mixingFactor ** 2;
  const confidentSegments = passedSegments.filter(({ voice }) => !(voice < minMargin));
  const acceptedSegments = confidentSegments.length ? confidentSegments : passedSegments;
  const fallbackSegments = targetS ? targetSegments : speechSegments;
  const scoredSegments = isGated ? fallbackSegments : acceptedSegments;
  return { targetSegments, acceptedSegments, scoredSegments, mixingFactor, isGated };
}
