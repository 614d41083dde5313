// A spectrogram on a canvas. It fills from the left, then scrolls.

import { getElement, setText } from "./dom.js";

const COLUMN_COUNT = 900;
const ROW_COUNT = 256;
const MAX_FREQUENCY_HZ = 8000;
const WINDOW_S = 0.025;
const RANGE_DB = 60;
const COLOUR_MAP = [[11, 16, 48], [43, 70, 160], [40, 170, 180], [250, 235, 130]];

/** Draw the spectrogram of `files`, if the browser can decode them. */
export async function drawFiles(files) {
  const context = new OfflineAudioContext(1, 1, 2 * MAX_FREQUENCY_HZ);
  const decodeFile = async (file) => context.decodeAudioData(await file.arrayBuffer());
  const audioBuffers = await Promise.all(files.map(decodeFile)).catch(() => []);
  const durationS = audioBuffers.reduce((sum, audioBuffer) => sum + audioBuffer.duration, 0);
  if (!durationS) return;
  const spectrogram = new Spectrogram(context.sampleRate, durationS, `All ${durationS.toFixed(1)} s.`);
  audioBuffers.forEach((audioBuffer) => spectrogram.push(selectLoudestChannel(audioBuffer)));
}

function selectLoudestChannel(audioBuffer) {
  const computeEnergy = (samples) => samples.reduce((sum, sample) => sum + sample * sample, 0);
  const length = audioBuffer.numberOfChannels;
  const channels = Array.from({ length }, (_, index) => audioBuffer.getChannelData(index));
  return channels.reduce((best, next) => (computeEnergy(next) > computeEnergy(best) ? next : best));
}

export class Spectrogram {
  #buffer = new Float32Array(0);
  #windowStart = 0; // The index of the next window in #buffer.
  #columnIndex = 0;
  #peakDb = -50;

  constructor(sampleRate, spanS, caption) {
    const canvas = Object.assign(getElement("spectrogram"), { width: COLUMN_COUNT, height: ROW_COUNT });
    this.context = canvas.getContext("2d");
    this.hopLength = Math.max(1, (spanS * sampleRate) / COLUMN_COUNT);
    this.fftSize = 2 ** Math.ceil(Math.log2(WINDOW_S * sampleRate));
    this.binsPerRow = (MAX_FREQUENCY_HZ * this.fftSize) / sampleRate / ROW_COUNT;
    getElement("spectrogram-part").hidden = false;
    setText("spectrogram-span", caption);
  }

  push(samples) {
    const buffer = new Float32Array(this.#buffer.length + samples.length);
    buffer.set(this.#buffer);
    buffer.set(samples, this.#buffer.length);
    const columns = [];
    for (; this.#windowStart + this.fftSize <= buffer.length; this.#windowStart += this.hopLength) {
      columns.push(this.#computeSpectrumDb(buffer.subarray(Math.floor(this.#windowStart))));
    }
    const consumedCount = Math.min(Math.floor(this.#windowStart), buffer.length);
    this.#buffer = buffer.slice(consumedCount);
    this.#windowStart -= consumedCount;
    if (columns.length) this.#drawColumns(columns);
  }

  #computeSpectrumDb(samples) {
    const size = this.fftSize;
    const real = Float32Array.from({ length: size }, (_, i) => samples[i] * Math.sin((Math.PI * i) / size) ** 2);
    const imaginary = new Float32Array(size);
    computeFft(real, imaginary);
    return Float32Array.from({ length: ROW_COUNT }, (_, row) => {
      const bin = Math.floor(row * this.binsPerRow);
      return 20 * Math.log10(1e-9 + (bin < size / 2 ? Math.hypot(real[bin], imaginary[bin]) / size : 0));
    });
  }

  #drawColumns(columns) {
    columns.forEach((levels) => (this.#peakDb = Math.max(this.#peakDb, ...levels)));
    const image = this.context.createImageData(columns.length, ROW_COUNT);
    columns.forEach((levels, x) =>
      levels.forEach((db, row) => {
        const offset = 4 * ((ROW_COUNT - 1 - row) * columns.length + x);
        image.data.set(interpolateColour(1 + (db - this.#peakDb) / RANGE_DB), offset);
      }),
    );
    const overflow = Math.max(0, this.#columnIndex + columns.length - COLUMN_COUNT);
    if (overflow) this.context.drawImage(this.context.canvas, -overflow, 0);
    this.context.putImageData(image, this.#columnIndex - overflow, 0);
    this.#columnIndex += columns.length - overflow;
  }
}

function interpolateColour(fraction) {
  const position = Math.max(0, Math.min(0.999, fraction)) * (COLOUR_MAP.length - 1);
  const [from, to] = COLOUR_MAP.slice(Math.floor(position));
  return [...from.map((value, index) => value + (to[index] - value) * (position % 1)), 255];
}

/** Compute a radix-2 FFT of real input in place. AnalyserNode works only on audio that is playing. */
function computeFft(real, imaginary) {
  const size = real.length;
  for (let index = 1, reversedIndex = 0; index < size; index++) {
    let bit = size >> 1;
    for (; reversedIndex & bit; bit >>= 1) reversedIndex ^= bit;
    reversedIndex ^= bit;
    if (index < reversedIndex) [real[index], real[reversedIndex]] = [real[reversedIndex], real[index]];
  }
  for (let halfSize = 1; halfSize < size; halfSize *= 2) {
    for (let step = 0; step < halfSize; step++) {
      const cos = Math.cos((Math.PI * step) / halfSize);
      const sin = -Math.sin((Math.PI * step) / halfSize);
      for (let even = step, odd = step + halfSize; odd < size; even += 2 * halfSize, odd += 2 * halfSize) {
        const re = real[odd] * cos - imaginary[odd] * sin;
        const im = real[odd] * sin + imaginary[odd] * cos;
        real[odd] = real[even] - re;
        imaginary[odd] = imaginary[even] - im;
        real[even] += re;
        imaginary[even] += im;
      }
    }
  }
}
