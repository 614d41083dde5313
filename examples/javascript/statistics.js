// Statistics over segments. An unknown value is NaN or undefined.

export const sum = (values) => values.reduce((total, value) => total + value, 0);
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
export const sumSpeechSeconds = (segments) => sum(segments.map((segment) => segment.speech_s));

export function dot(a, b) {
  let total = 0;
  for (let index = 0; index < a.length; index++) total += a[index] * b[index];
  return total;
}

/** Return the mean of `getValue(item)` where it is known, weighted by `getWeight(item)` or else by `speech_s`. */
export function computeWeightedMean(items, getValue, getWeight = ({ speech_s }) => speech_s) {
  const knownItems = items.filter((item) => !Number.isNaN(Number(getValue(item))));
  const weights = knownItems.map((item) => getWeight(item));
  return dot(weights, knownItems.map((item) => getValue(item))) / sum(weights);
}

/** Return the median of the finite values of `column`. */
export function computeMedian(segments, column) {
  const values = Float64Array.from(segments, (segment) => segment[column]).filter(Number.isFinite).sort();
  return (values[Math.floor((values.length - 1) / 2)] + values[Math.floor(values.length / 2)]) / 2;
}
