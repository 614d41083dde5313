// The quality gates: step 4 of formulas.md.
import { computeMedian } from "./statistics.js";

const VERIFICATION_COLUMNS = ["voice", "enrolled_match"];

/** Return the export's gates. For the built-in detector, the bandwidth limits depend on `baseline`. */
export function getGates(baseline, { gates, own_baseline }) {
  if (!own_baseline || !baseline.length) return gates;
  const { wide_band_hz, narrow_band_hz, band_share } = own_baseline;
  const medianHz = computeMedian(baseline, "bandwidth_hz");
  const limits = {
    low: Math.min(wide_band_hz, band_share * medianHz),
    high: medianHz < narrow_band_hz ? wide_band_hz : null,
  };
  return gates.map((gate) => (gate.column === "bandwidth_hz" ? { ...gate, ...limits } : gate));
}

/** Return the first of `gates` that `segment` fails, if any. A value that is not finite fails every limit. */
export function findFirstFailedGate(segment, gates) {
  return gates.find(({ column, low, high }) => {
    if (low === null && high === null) return false;
    if (VERIFICATION_COLUMNS.includes(column) && !segment.is_compared) return false;
    const value = segment[column];
    return !Number.isFinite(value) || value < (low ?? -Infinity) || value > (high ?? Infinity);
  });
}

/** Return the baseline's segments that pass `gates`. A profile may lack a column, which is then not checked. */
export function selectUsableBaseline(baseline, gates) {
  const getApplicableGates = (segment) => gates.filter(({ column }) => column in segment);
  return baseline.filter((segment) => "raw" in segment && !findFirstFailedGate(segment, getApplicableGates(segment)));
}

/** Return the `failedGates` by segment, the segments with speech, and those that pass every gate. */
export function applyQualityGates(segments, gates) {
  const failedGates = new Map(segments.map((segment) => [segment, findFirstFailedGate(segment, gates)]));
  return {
    gates,
    failedGates,
    speechSegments: segments.filter((segment) => failedGates.get(segment)?.reason_code !== "no_speech"),
    passedSegments: segments.filter((segment) => !failedGates.get(segment)),
  };
}
