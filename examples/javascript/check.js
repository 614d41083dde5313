// node check.js EXPORT: runs an export's test vectors, and exits with status 1 if any reading differs.
import { readFile } from "node:fs/promises";
import { join } from "node:path";

import { loadDetector } from "./detector.js";

const THRESHOLD_KEYS = ["threshold", "lower_threshold"];

const readExportFile = (name) => readFile(join(process.argv[2] ?? ".", name));

/** Return the float32 tensor `name` of a safetensors file: a 64-bit header length, a JSON header, and the data. */
function readTensor(bytes, name) {
  const dataOffset = 8 + Number(bytes.readBigUInt64LE());
  const [start, end] = JSON.parse(bytes.subarray(8, dataOffset))[name].data_offsets;
  return new Float32Array(new Uint8Array(bytes.subarray(dataOffset + start, dataOffset + end)).buffer);
}

/** Return the absolute difference, which is infinite if only one value is null. */
const computeDistance = (a, b) => (a === b ? 0 : Math.abs((a ?? Infinity) - (b ?? -Infinity)));

const { settings, detect } = await loadDetector(readExportFile);
const profile = JSON.parse(await readExportFile("test_profile.json"));
const tensorBytes = await readExportFile("test_vectors.safetensors");

for (const [index, expected] of settings.test_vectors.entries()) {
  const actual = await detect(readTensor(tensorBytes, `${index}/audio`), expected.with_profile ? profile : undefined);
  const maxError = Math.max(...["score", ...THRESHOLD_KEYS].map((key) => computeDistance(actual[key], expected[key])));
  const isSameVerdict = actual.verdict === expected.verdict && actual.reason_code === expected.reason_code;
  const isNearThreshold =
    expected.score !== null &&
    THRESHOLD_KEYS.some((key) => computeDistance(expected.score, expected[key]) <= settings.tolerance);
  const isPassed = maxError <= settings.tolerance && (isSameVerdict || isNearThreshold);
  if (!isPassed) process.exitCode = 1;
  const outcome = actual.reason_code ?? actual.verdict;
  console.log(`${isPassed ? "ok    " : "FAILED"} ${expected.name}: ${outcome}, off by ${maxError.toFixed(4)}`);
}
