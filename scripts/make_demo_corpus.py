"""Make the corpus of synthetic voices behind `sobervoice demo`. Needs espeak-ng on the PATH.

    python scripts/make_demo_corpus.py

"Simulated" speech is slower and higher, with more pauses, by an amount that differs between speakers and
clips. It represents no real state.
"""

import csv
import io
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile

from sobervoice.audio.loading import load_audio
from sobervoice.audio.samples import RATE_HZ, Samples
from sobervoice.io.digests import derive_seed

OUTPUT_DIRECTORY = Path(__file__).resolve().parents[1] / "src/sobervoice/workflows/demo_corpus"
VOICES = {
    "f": "f2 f3 f4 f5 Alicia Andrea Annie belinda linda steph steph2 steph3 anika f1 aunty shelby",
    "m": "m2 m3 m4 m5 m6 m7 adam antonio benjamin david edward john michel paul robert travis",
}
ACCENTS = ("en-us", "en-gb", "en-gb-x-rp", "en-gb-scotland", "en-029")
SPLITS = ("test", "train", "dev", "train")
PROMPTS = (
    "Take the second exit after the bridge.",
    "Call my sister when we get home.",
    "Turn the heating down a little bit.",
    "Find a bakery near the old market.",
    "How long is the drive to the coast?",
    "Play the morning news once again.",
    "We parked behind the yellow building.",
    "Remind me to water the garden.",
    "The meeting begins at half past nine.",
    "Open the window on my side, please.",
    "Is it going to rain this evening?",
    "Leave the motorway at the next junction.",
)
OPUS_COMPRESSION_LEVEL = 0.972  # About 13 kbit/s, the lowest bit rate that keeps the full 8 kHz bandwidth.


@dataclass(frozen=True)
class Prosody:
    """The speaking rate, the pitch on espeak's scale of 0 to 99, and the probability of a pause after each word."""

    words_per_minute: float
    pitch: float
    pause_probability: float

    def perturb(self, rng: np.random.Generator, scale: float) -> Prosody:
        """Return a copy with random rate and pitch offsets, whose standard deviations are proportional to `scale`."""
        return Prosody(
            self.words_per_minute * np.exp(rng.normal(0, 0.05 * scale)),
            self.pitch + rng.normal(0, 3 * scale),
            self.pause_probability,
        )

    def simulate_change(self, strength: float) -> Prosody:
        """Return a slower, higher copy with more pauses, in proportion to `strength`."""
        return Prosody(
            self.words_per_minute * (1 - 0.17 * strength),
            self.pitch + 11 * strength,
            self.pause_probability + 0.12 * strength,
        )


def synthesize_prompt(text: str, voice: str, prosody: Prosody, rng: np.random.Generator) -> Samples:
    """Return `text` spoken by the espeak-ng `voice`, at a random level and with noisy silence at both ends."""
    *words, last_word = text.split()
    pauses = [
        f'<break time="{rng.integers(80, 260)}ms"/>' if rng.random() < prosody.pause_probability else "" for _ in words
    ]
    markup = " ".join([*map("".join, zip(words, pauses, strict=True)), last_word])
    settings = ["-v", voice, "-s", f"{prosody.words_per_minute:.0f}", "-p", f"{prosody.pitch:.0f}", "-a", "60"]
    process = subprocess.run(["espeak-ng", "-mz", *settings, "--stdout", markup], capture_output=True, check=True)
    speech = load_audio(io.BytesIO(process.stdout))
    speech *= 10 ** (rng.uniform(-30, -24) / 20) / speech.std()
    padded = np.pad(speech, rng.integers(RATE_HZ // 8, RATE_HZ // 3, 2))
    return padded + rng.normal(0, 1e-4, len(padded)).astype(np.float32)


def write_speaker(number: int, sex: str, variant: str, split: str) -> list[dict[str, str]]:
    """Write the recordings of speaker `number` in the espeak-ng `variant`, and return their manifest rows."""
    speaker = f"voice{number:02}"
    rng = np.random.default_rng(derive_seed("demo", speaker))
    voice = f"{rng.choice(ACCENTS)}+{variant}"
    baseline = Prosody(rng.uniform(150, 175), rng.uniform(42, 54), 0.03)
    # The first speaker has an extra session: one to enrol on, and two to test on.
    has_enrolment_session = number == 1
    prompts = range(10) if has_enrolment_session else sorted(rng.choice(len(PROMPTS), 5, replace=False))
    sessions = [("baseline", baseline, range(len(PROMPTS)))] if has_enrolment_session else []
    strength = 1.3 if has_enrolment_session else rng.uniform(0.4, 1.5)
    sessions += [("baseline", baseline, prompts), ("simulated", baseline.simulate_change(strength), prompts)]
    (OUTPUT_DIRECTORY / speaker).mkdir()
    rows = []
    for day, (label, prosody, prompt_indices) in enumerate(sessions, 1):
        session_prosody = prosody.perturb(rng, 0.4)
        for prompt_index in prompt_indices:
            path = f"{speaker}/day{day}-{prompt_index + 1:02}.opus"
            samples = synthesize_prompt(PROMPTS[prompt_index], voice, session_prosody.perturb(rng, 1.0), rng)
            soundfile.write(
                OUTPUT_DIRECTORY / path,
                samples,
                RATE_HZ,
                "OPUS",
                format="OGG",
                compression_level=OPUS_COMPRESSION_LEVEL,
            )
            rows.append(
                {"path": path, "speaker": speaker, "session": f"{speaker}-day{day}", "label": label}
                | {"prompt": f"p{prompt_index + 1:02}", "sex": sex, "split": split}
            )
    return rows


def main() -> None:
    """Replace the demo corpus in the package."""
    shutil.rmtree(OUTPUT_DIRECTORY, ignore_errors=True)
    OUTPUT_DIRECTORY.mkdir()
    voices = [(sex, variant) for sex, variants in VOICES.items() for variant in variants.split()]
    rows = [
        row
        for index, (sex, variant) in enumerate(voices)
        for row in write_speaker(index + 1, sex, variant, SPLITS[index % len(SPLITS)])
    ]
    with (OUTPUT_DIRECTORY / "manifest.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0], lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


if __name__ == "__main__":
    main()
