// The offset of a threshold from the mean score, for a recording: step 6 of formulas.md.

/** Return the x in [low, high] at which the increasing function `evaluate` reaches `target`. */
function bisect(evaluate, target, low, high) {
  while (high - low > 1e-14) {
    const middle = (low + high) / 2;
    if (evaluate(middle) < target) low = middle;
    else high = middle;
  }
  return low;
}

export function computeNormalCdf(z) {
  let [term, series] = [z, z];
  for (let divisor = 3; Math.abs(term) > 1e-17; divisor += 2) {
    term *= (z * z) / divisor;
    series += term;
  }
  return 0.5 + (series * Math.exp((-z * z) / 2)) / Math.sqrt(2 * Math.PI);
}

export const computeNormalQuantile = (probability) => bisect(computeNormalCdf, probability, -8, 8);

/** Return the exact quantile of Student's t, for `probability` in [0.5, 1) and an integer `degreesOfFreedom`. */
export function computeStudentTQuantile(probability, degreesOfFreedom) {
  const evaluate = (angle) => computeCentralProbability(angle, degreesOfFreedom);
  return Math.sqrt(degreesOfFreedom) * Math.tan(bisect(evaluate, 2 * probability - 1, 0, Math.PI / 2));
}

/** Return P(|T| < sqrt(degreesOfFreedom) * tan(angle)), which is a finite series in cos(angle) ** 2. */
function computeCentralProbability(angle, degreesOfFreedom) {
  if (degreesOfFreedom === 1) return (2 / Math.PI) * angle;
  const [sin, cos, parity] = [Math.sin(angle), Math.cos(angle), degreesOfFreedom % 2];
  let [term, series] = [1, 1];
  for (let divisor = 2 + parity; divisor < degreesOfFreedom; divisor += 2) {
    term *= ((divisor - 1) / divisor) * cos ** 2;
    series += term;
  }
  return parity ? (2 / Math.PI) * (angle + sin * cos * series) : sin * series;
}

/** Return the error that is exceeded with probability `budget`, given its between- and within-session components. */
export function computeThresholdOffset(components, budget) {
  const { betweenVariance, withinVariance, betweenSkewness = 0, withinSkewness = 0, speakerCount } = components;
  const z = computeNormalQuantile(1 - budget);
  const variance = betweenVariance + withinVariance;
  const thirdMoment = betweenSkewness * betweenVariance ** 1.5 + withinSkewness * withinVariance ** 1.5;
  const skewCorrection = ((thirdMoment / variance ** 1.5) * Math.max(0, z * z - 1)) / 6;
  const predictionQuantile = computeStudentTQuantile(1 - budget, speakerCount - 1) * Math.sqrt(1 + 1 / speakerCount);
  return Math.sqrt(variance) * (predictionQuantile + skewCorrection);
}
