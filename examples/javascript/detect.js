// Prints a reading for each WAV file, as `sobervoice detect --json` does.
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { parseArgs } from "node:util";

import { loadDetector } from "./detector.js";
import { readWav } from "./wav.js";

try {
  const { values, positionals } = parseArgs({ options: { profile: { type: "string" } }, allowPositionals: true });
  const [exportDirectory, ...files] = positionals;
  if (!files.length) throw new Error("Usage: node detect.js EXPORT [--profile PROFILE] FILE.wav...");
  const { settings, detect } = await loadDetector((name) => readFile(join(exportDirectory, name)));
  const profile = values.profile && JSON.parse(await readFile(values.profile, "utf8"));
  for (const file of files) {
    const reading = await detect(await readWav(file, settings.audio.rate_hz), profile);
    console.log(JSON.stringify({ file, ...reading }));
  }
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
}
