// Microphone capture for both pages. The browser's audio processing is disabled, since it would alter the features.

const AUDIO_CONSTRAINTS = { autoGainControl: false, noiseSuppression: false, echoCancellation: false };
const DEVICE_ERROR_MESSAGES = {
  NotAllowedError: "The microphone is blocked. Allow it for this page.",
  NotFoundError: "No microphone was found. Connect one.",
  NotReadableError: "The microphone cannot be opened. Close other programs that use it.",
};
const INSECURE_CONTEXT_MESSAGE = "Browsers allow the microphone only on localhost or over HTTPS.";
const NO_OUTPUT_MESSAGE = "This browser cannot record without a sound output. Connect speakers or headphones.";
const DISCONNECTED_MESSAGE = "The microphone was disconnected.";
export const NO_SIGNAL_MESSAGE =
  "The microphone gives no sound. Check that it is not muted, or choose another in the browser.";
const START_TIMEOUT_MS = 15000;
const SILENCE_DB = -80; // Far below the quietest speech.

// The worklet is fetched with the page, so that recording works while the server is down.
const workletSource = await fetch(new URL("capture.js", import.meta.url)).then((response) => response.blob());

/** Return the result of `record(recorder)`, show the input level in `meter`, and always release the microphone. */
export async function withMicrophone(meter, record) {
  if (!navigator.mediaDevices) throw new Error(INSECURE_CONTEXT_MESSAGE);
  const context = new AudioContext(); // Safari requires this in the click's own task, before any await.
  const workletUrl = URL.createObjectURL(workletSource);
  let stream;
  try {
    stream = await navigator.mediaDevices.getUserMedia({ audio: AUDIO_CONSTRAINTS }).catch((error) => {
      throw new Error(DEVICE_ERROR_MESSAGES[error.name] ?? `The microphone cannot be opened: ${error.message}`);
    });
    if (!context.destination.maxChannelCount) throw new Error(NO_OUTPUT_MESSAGE);
    const timeout = new Promise((_, reject) => setTimeout(reject, START_TIMEOUT_MS, new Error(NO_OUTPUT_MESSAGE)));
    await Promise.race([context.resume(), timeout]); // resume() never settles if the output device fails.
    await context.audioWorklet.addModule(workletUrl);
    const node = new AudioWorkletNode(context, "capture", { channelCount: 1, channelCountMode: "explicit" });
    context.createMediaStreamSource(stream).connect(node).connect(context.destination);
    return await record(new Recorder(node.port, stream.getAudioTracks()[0], Math.round(context.sampleRate), meter));
  } finally {
    stream?.getTracks().forEach((track) => track.stop());
    context.close();
    URL.revokeObjectURL(workletUrl);
  }
}

/** Buffers the microphone's samples until `takeWavFile` is called. */
class Recorder {
  /** Called with each block of about 0.1 s, as an Int16Array. */
  onSamples = () => {};
  /** Older audio is dropped from the buffer. */
  maxDurationS = 600;
  #blocks = [];

  constructor(port, track, sampleRate, meter) {
    this.sampleRate = sampleRate;
    this.label = track.label;
    /** Resolves to a message if the microphone is disconnected. The buffer stays available. */
    this.disconnected = new Promise((resolve) => track.addEventListener("ended", () => resolve(DISCONNECTED_MESSAGE)));
    port.onmessage = ({ data: samples }) => {
      const meanPower = samples.reduce((sum, sample) => sum + sample * sample, 0) / samples.length;
      const levelDb = 10 * Math.log10(1e-12 + meanPower);
      const pcm = Int16Array.from(samples, (sample) => Math.round(Math.max(-1, Math.min(1, sample)) * 32767));
      this.#blocks.push({ pcm, levelDb });
      if (this.durationS > this.maxDurationS) this.#blocks.shift();
      meter.value = levelDb;
      this.onSamples(pcm);
    };
  }

  get durationS() {
    return (this.#blocks.length * (this.#blocks[0]?.pcm.length ?? 0)) / this.sampleRate;
  }

  /** Whether the whole buffer is silent. `NO_SIGNAL_MESSAGE` explains this to the user. */
  get isSilent() {
    return this.#blocks.every(({ levelDb }) => levelDb < SILENCE_DB);
  }

  /** Return the buffer as a mono 16-bit WAV file named `name`, and clear it. Recording continues. */
  takeWavFile(name) {
    const blocks = this.#blocks.splice(0).map(({ pcm }) => pcm);
    const byteCount = blocks.reduce((sum, block) => sum + block.byteLength, 0);
    const formatChunk = [
      "fmt ",
      Uint32Array.of(16), // Chunk size.
      Uint16Array.of(1, 1), // PCM, channel count.
      Uint32Array.of(this.sampleRate, 2 * this.sampleRate), // Frames and bytes per second.
      Uint16Array.of(2, 16), // Bytes per frame, bits per sample.
    ];
    const dataChunk = ["data", Uint32Array.of(byteCount), ...blocks];
    const parts = ["RIFF", Uint32Array.of(36 + byteCount), "WAVE", ...formatChunk, ...dataChunk];
    return new File(parts, name, { type: "audio/wav" });
  }
}
