// Runs an exported detector. This module and its imports use no Node.js API.
import { InferenceSession, Tensor } from "onnxruntime-web";

import { computeDecision } from "./decision.js";
import { EnrolledSpeaker } from "./enrolled-speaker.js";
import { computeMatchMargin } from "./matching.js";
import { segmentAudio } from "./segmenter.js";
import { createTemplateExtractor } from "./template.js";

const toBatch = (values) => new Tensor(values, [1, values.length]);

/** Return an export's `settings` and its `detect` function. `readFile(name)` resolves to one file's bytes. */
export async function loadDetector(readFile) {
  const settings = JSON.parse(new TextDecoder().decode(await readFile("preprocessing.json")));
  if (settings.version !== 2 || !settings.matching) {
    throw new Error("The export is from another release; run `sobervoice export` again.");
  }
  const featureInputs = Object.keys(settings.inputs).filter((name) => !["waveform", "traits"].includes(name));
  if (featureInputs.length) {
    throw new Error(`This model takes ${featureInputs} features; export an encoder, a network or builtin.`);
  }
  const loadModel = async (name) => InferenceSession.create(await readFile(name), { logSeverityLevel: 3 });
  const model = await loadModel("model.onnx");
  const voiceActivityModel = await loadModel("voice_activity.onnx");
  const speakerModel = settings.speaker.verify && (await loadModel("voiceprint.onnx"));
  const { traits } = settings.inputs;
  const unknownTraits = traits && { traits: toBatch(new Float32Array(traits.shape[1])) };
  const extractTemplate = createTemplateExtractor(settings.template, settings.audio.rate_hz);

  /** Return the measurements of one segment: steps 2 and 3 of formulas.md. */
  async function measureSegment(samples, speaker) {
    const { nuclei, ...outputs } = await model.run({ waveform: toBatch(samples), ...unknownTraits });
    const values = Object.fromEntries(Object.entries(outputs).map(([name, tensor]) => [name, tensor.data[0]]));
    if (!values.speech_s) return { speech_s: 0 };
    if (!speaker.isVerifiable) return values;
    const { margin } = settings.speaker;
    const speech = samples.subarray(Math.max(0, values.first - margin), values.last + margin);
    const { voiceprint: embedding } = await speakerModel.run({ waveform: toBatch(speech) });
    if (speaker.matcher.hasTemplates) {
      const template = extractTemplate(samples, nuclei.data, values.first);
      Object.assign(values, speaker.matcher.compareSegment(template, values));
    }
    return {
      ...values,
      is_compared: true,
      voice: speaker.computeVerificationMargin(embedding.data) + computeMatchMargin(values, settings.matching),
      enrolled_match: speaker.computeDuplicateScore(nuclei.data),
    };
  }

  /** Return the reading for `audio`, a mono Float32Array at 16 kHz. `profile` is the parsed output of `enrol`. */
  async function detect(audio, profile) {
    const speaker = new EnrolledSpeaker(profile, settings);
    const sampleRate = settings.audio.rate_hz;
    const segments = [];
    for (const [start, end] of await segmentAudio(audio, voiceActivityModel, settings)) {
      const measurements = await measureSegment(audio.subarray(start, end), speaker);
      segments.push({ start_s: start / sampleRate, end_s: end / sampleRate, ...measurements });
    }
    return { state: settings.state, ...computeDecision(segments, speaker, settings) };
  }

  return { settings, detect };
}
