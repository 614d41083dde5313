// Speaker verification and duplicate detection: step 3 of formulas.md.
import { TextMatcher } from "./matching.js";
import { dot, sum } from "./statistics.js";

/** A profile as one export uses it. Without a `profile`, the baseline is empty. */
export class EnrolledSpeaker {
  #config;
  #embeddings;
  #weights;
  #fingerprint;

  constructor(profile, settings) {
    const { speaker: config, fingerprint, calibration } = settings;
    if (profile && ![2, 3].includes(profile.version)) {
      throw new Error(`The profile has format ${profile.version}, not 2 or 3; run \`sobervoice enrol\`.`);
    }
    const allSittings = (profile?.sittings ?? []).map((sitting) => ({ supervised: true, ...sitting }));
    const sittings = allSittings.filter(({ supervised }) => supervised);
    if (calibration && sittings.some((sitting) => sitting.scored_by !== fingerprint)) {
      throw new Error("The profile was made with another detector; enrol with the one that was exported.");
    }
    this.baseline = sittings.flatMap(({ segments, day }, sittingIndex) =>
      segments.map(({ values }) => ({ ...values, sitting: sittingIndex, day })),
    );
    const hasValidEmbeddings = (sitting) => config.verify && sitting.voiceprint_version === config.version;
    const segments = sittings
      .filter(hasValidEmbeddings)
      .flatMap((sitting) => sitting.segments.filter((segment) => segment.voiceprint));
    const matchableSittings = allSittings.filter((sitting) => !sitting.supervised || hasValidEmbeddings(sitting));
    this.matcher = new TextMatcher(matchableSittings, settings);
    this.isVerifiable = segments.length > 0;
    this.lacksVoiceprints = config.verify && sittings.length > 0 && !this.isVerifiable;

    const gap = Array(config.shortest_rhythm).fill(0);
    this.#config = config;
    this.#fingerprint = [...gap, ...segments.flatMap(({ nuclei }) => [...Uint8Array.fromBase64(nuclei), ...gap])];
    this.#embeddings = segments.map(({ voiceprint }) => decodeFloat32(voiceprint).slice(0, -1));
    this.#weights = segments.map(({ values }) => Math.sqrt(values.speech_s));
  }

  /** Return `voice`: the similarity of the speaker model's `output` to the enrolled embeddings, minus the threshold. */
  computeVerificationMargin(output) {
    const { usual_consistency, prior_weight, least_consistency, strictness, segment_threshold } = this.#config;
    const [embeddings, weights, query] = [this.#embeddings, this.#weights, output.slice(0, -1)];
    const centroid = query.map((_, column) => dot(weights, embeddings.map((embedding) => embedding[column])));
    const energies = embeddings.map((embedding, index) => weights[index] * dot(embedding, embedding));
    const observedAgreement = dot(centroid, centroid) - dot(weights, energies);
    const maxAgreement = sum(energies) ** 2 - dot(energies, energies);
    const consistency = (observedAgreement / usual_consistency + prior_weight) / (maxAgreement + prior_weight);
    const normalizer = sum(energies) * usual_consistency * Math.max(consistency, least_consistency) ** strictness;
    return dot(query, centroid) / (dot(query, query) * normalizer) - segment_threshold;
  }

  /** Return `enrolled_match`: the highest correlation of the envelope `nuclei` with any enrolled audio. */
  computeDuplicateScore(nuclei) {
    const { nuclei_steps, shortest_rhythm, longest_rhythm } = this.#config;
    const quantized = Array.from(nuclei, (value) => Math.floor(Math.min(value * nuclei_steps, 255)));
    const trimmed = quantized.slice(quantized.findIndex(Boolean), quantized.findLastIndex(Boolean) + 1);
    const query = subtractMean(trimmed.slice(0, longest_rhythm));
    if (query.length < shortest_rhythm || query.length > this.#fingerprint.length) return 0;
    let maxCorrelation = -1;
    for (let start = 0; start + query.length <= this.#fingerprint.length; start++) {
      const window = subtractMean(this.#fingerprint.slice(start, start + query.length));
      const correlation = dot(query, window) / (Math.sqrt(dot(query, query) * dot(window, window)) + 1);
      maxCorrelation = Math.max(maxCorrelation, correlation);
    }
    return maxCorrelation;
  }
}

const decodeFloat32 = (base64) => new Float32Array(Uint8Array.fromBase64(base64).buffer);

function subtractMean(values) {
  const mean = sum(values) / values.length;
  return values.map((value) => value - mean);
}
