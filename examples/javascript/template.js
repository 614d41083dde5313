// Sentence templates, which are quantized MFCCs: step 3a of formulas.md.
// A template is an array of frames, each with `cepstrum_count` cepstra and then a speech weight.
import { clamp, dot, sum } from "./statistics.js";

const createRange = (length) => Array.from({ length }, (_, index) => index);

/** Return a function from a segment's samples, `nuclei` and `first` to its template. */
export function createTemplateExtractor(config, sampleRate) {
  const { frame, hop, max_level } = config;
  const computeBandPowers = createFilterbank(config, sampleRate);
  const dctRows = createDctRows(config);
  const quantize = (value) => clamp(Math.round(value), -max_level, max_level) || 0;

  return (samples, nuclei, first) => {
    const trimmed = nuclei.slice(nuclei.findIndex(Boolean), nuclei.findLastIndex(Boolean) + 1);
    const envelope = Array.from(trimmed.slice(0, config.max_frame_count));
    if (!envelope.length) return [];
    const powers = envelope.map((_, index) => computeBandPowers(samples, first + hop / 2 + hop * index - frame / 2));
    const weights = envelope.map((height) => clamp(height / config.full_weight_nucleus, 0, 1));
    const meanWeights = weights.map((weight) => weight + 1e-6);
    const computeMeans = (rows) =>
      rows[0].map((_, band) => dot(meanWeights, rows.map((row) => row[band])) / sum(meanWeights));
    const floors = computeMeans(powers).map((mean) => config.spectral_floor * mean + 1e-30);
    const logPowers = powers.map((row) => row.map((power, band) => Math.log(power + floors[band])));
    const logMeans = computeMeans(logPowers);
    return logPowers.map((row, index) => {
      const centred = row.map((value, band) => value - logMeans[band]);
      const cepstra = dctRows.map((dctRow) => dot(dctRow, centred));
      const scale = config.cepstrum_scale / (Math.hypot(...cepstra) + config.norm_offset);
      return [...cepstra.map((value) => scale * value), max_level * weights[index]].map(quantize);
    });
  };
}

/** Return a function that gives the mel band powers of the frame of `samples` from index `start`. */
function createFilterbank({ frame, band_edges_hz }, sampleRate) {
  const window = createRange(frame).map((index) => Math.sin((Math.PI * index) / (frame - 1)) ** 2);
  const bins = createRange(Math.ceil((band_edges_hz.at(-1) * frame) / sampleRate));
  const [cosines, sines] = [Math.cos, Math.sin].map((evaluate) =>
    bins.map((bin) => window.map((gain, index) => gain * evaluate((2 * Math.PI * bin * index) / frame))),
  );
  const filters = createRange(band_edges_hz.length - 2).map((band) => {
    const [low, peak, high] = band_edges_hz.slice(band);
    const binsHz = bins.map((bin) => (bin * sampleRate) / frame);
    return binsHz.map((hz) => Math.max(0, Math.min((hz - low) / (peak - low), (high - hz) / (high - peak))));
  });
  return (samples, start) => {
    const values = window.map((_, index) => samples[start + index] ?? 0);
    const spectrum = bins.map((bin) => dot(values, cosines[bin]) ** 2 + dot(values, sines[bin]) ** 2);
    return filters.map((filter) => dot(filter, spectrum));
  };
}

function createDctRows({ band_edges_hz, cepstrum_count, lifter_exponent }) {
  const bandCount = band_edges_hz.length - 2;
  return createRange(cepstrum_count).map((index) => {
    const gain = Math.sqrt(2 / bandCount) * (index + 1) ** lifter_exponent;
    return createRange(bandCount).map((band) => gain * Math.cos((Math.PI * (band + 0.5) * (index + 1)) / bandCount));
  });
}

/** Return the template that a profile stores as `base64`. */
export function decodeTemplate(base64, { cepstrum_count }) {
  const values = Array.from(new Int8Array(Uint8Array.fromBase64(base64).buffer));
  const width = cepstrum_count + 1;
  return createRange(values.length / width).map((index) => values.slice(index * width, (index + 1) * width));
}

/** Return, for each frame of `template`, the unit `vector` of its cepstra and their deltas, and its speech `weight`. */
export function computeFrames(template, { delta_weight, max_level }) {
  return template.map((row, index) => {
    const [previous, next] = [template[index - 1] ?? row, template[index + 1] ?? row];
    const cepstra = row.slice(0, -1);
    const values = [...cepstra, ...cepstra.map((_, order) => delta_weight * (next[order] - previous[order]))];
    const norm = Math.hypot(...values) + 1e-6;
    return { vector: values.map((value) => value / norm), weight: row.at(-1) / max_level };
  });
}
