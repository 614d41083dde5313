// An audio worklet that posts the microphone's samples in blocks of about 0.1 s.

class CaptureProcessor extends AudioWorkletProcessor {
  #buffer = [];

  process([[samples]]) {
    if (samples) this.#buffer.push(...samples);
    if (this.#buffer.length >= sampleRate / 10) this.port.postMessage(Float32Array.from(this.#buffer.splice(0)));
    return true;
  }
}

registerProcessor("capture", CaptureProcessor);
