// Segmentation by voice activity: step 1 of formulas.md.
import { Tensor } from "onnxruntime-web";

const HOPS_PER_BATCH = 1000;

/** Yield one speech logit for each hop of `audio`, followed by `paddingLength` zeros. */
async function* computeSpeechLogits(audio, model, { frame, hop, past_frames, bins }, paddingLength) {
  const overlap = frame - hop;
  const padded = new Float32Array(overlap + Math.floor((audio.length + paddingLength) / hop) * hop);
  padded.set(audio, overlap);
  let past = new Tensor(new Float32Array(past_frames * bins), [1, past_frames, bins]);
  for (let start = 0; start + overlap < padded.length; start += HOPS_PER_BATCH * hop) {
    const block = padded.subarray(start, start + overlap + HOPS_PER_BATCH * hop);
    const { logits, present } = await model.run({ waveform: new Tensor(block, [1, block.length]), past });
    past = present;
    yield* logits.data;
  }
}

/** Return the [start, end] of each segment of `audio`, in samples. `model` is voice_activity.onnx. */
export async function segmentAudio(audio, model, { segmenter: config, audio: { rate_hz } }) {
  if (config.whole_clips && audio.length <= config.longest_s * rate_hz) return [[0, audio.length]];
  const { hop, lag } = config;
  const margin = Math.round(config.margin_s * rate_hz);
  const pauseLength = Math.max(Math.round(config.closing_pause_s * rate_hz), margin);
  const maxHopCount = Math.floor(Math.round(config.longest_s * rate_hz - 2 * margin) / hop);
  const spans = [];
  let segmentLogits = []; // Empty while no segment is open.
  let [position, segmentStart, speechEnd] = [-lag, 0, 0];

  function emitSegment(segmentEnd) {
    let [start, end] = [Math.max(segmentStart, 0), Math.min(segmentEnd, audio.length)];
    while (start < end && audio[start] === 0) start++;
    while (start < end && audio[end - 1] === 0) end--;
    if (start < end) spans.push([start, end]);
    segmentStart = segmentEnd;
  }

  function closeSegment() {
    const speechHopCount = segmentLogits.filter((logit) => logit > config.stays_open_logit).length;
    if ((speechHopCount * hop) / rate_hz >= config.shortest_speech_s) emitSegment(speechEnd + margin);
    segmentLogits = [];
  }

  function splitSegment() {
    const recentLogits = segmentLogits.slice(-Math.round(config.forced_cut_share * maxHopCount));
    segmentLogits = recentLogits.slice(recentLogits.indexOf(Math.min(...recentLogits)));
    emitSegment(position - segmentLogits.length * hop);
  }

  for await (const logit of computeSpeechLogits(audio, model, config, lag + pauseLength + 10 * hop)) {
    position += hop;
    if (!segmentLogits.length) {
      if (logit <= config.opens_logit) continue;
      segmentStart = position - hop - margin;
    }
    segmentLogits.push(logit);
    if (logit > config.stays_open_logit) speechEnd = position;
    if (position - speechEnd >= pauseLength) closeSegment();
    else if (segmentLogits.length >= maxHopCount && speechEnd === position) splitSegment();
  }
  closeSegment();
  return spans;
}
