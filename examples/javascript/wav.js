// Reads WAV files for detect.js.
import { readFile } from "node:fs/promises";

import { AudioSampleSink, BufferSource, Input, WAVE } from "mediabunny";

/** Return the samples of the mono WAV file at `path` as a Float32Array. Throw if its rate is not `sampleRate`. */
export async function readWav(path, sampleRate) {
  const bytes = await readFile(path);
  let samples;
  try {
    samples = await decodeWav(bytes, sampleRate);
  } catch (error) {
    const command = `ffmpeg -i IN -ac 1 -ar ${sampleRate} OUT.wav`;
    throw new Error(`${path}: ${error.message} Convert it: ${command}`, { cause: error });
  }
  if (!samples.every(Number.isFinite)) throw new Error(`${path}: It has NaN or infinite samples; export it again.`);
  return samples;
}

async function decodeWav(bytes, sampleRate) {
  // Mediabunny accepts a big-endian file, but reads its samples as little-endian.
  if (bytes.toString("latin1", 0, 4) === "RIFX") throw new Error("Big-endian WAV is not supported.");
  using input = new Input({ formats: [WAVE], source: new BufferSource(bytes) });
  const track = await input.getPrimaryAudioTrack();
  const [channelCount, fileRate] = [await track.getNumberOfChannels(), await track.getSampleRate()];
  if (channelCount !== 1 || fileRate !== sampleRate) {
    throw new Error(`It has ${channelCount} channel(s) at ${fileRate} Hz, and must be mono at ${sampleRate} Hz.`);
  }
  const blocks = [];
  for await (using block of new AudioSampleSink(track).samples()) {
    const samples = new Float32Array(block.numberOfFrames);
    block.copyTo(samples, { planeIndex: 0, format: "f32" });
    blocks.push(samples);
  }
  return new Float32Array(await new Blob(blocks).arrayBuffer());
}
