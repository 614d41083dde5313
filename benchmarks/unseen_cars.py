"""Train in generated cabin noise, and test in kinds of noise that the generator never produces."""

import tempfile
from pathlib import Path

import numpy as np
import soundfile

import sobervoice
from benchmarks.corpora import POSITIVE_LABELS
from benchmarks.harness import create_argument_parser
from sobervoice.audio.samples import RATE_HZ
from sobervoice.data.cabin.cabin import TEST_PART, Cabin
from sobervoice.data.cabin.clip import Clip
from sobervoice.data.corpus.utterance import Utterance
from sobervoice.evaluation.metrics import Metrics
from sobervoice.evaluation.runner import run_study
from sobervoice.parallel import ComputeConfig
from sobervoice.training.recipes import load_recipe

RECIPES = ("svm-noise", "svm-noise-music", "light", "encoder")
SUMMARY_COLUMNS = ["recipe", "uar", "caught", "missed", "false_alarms", "undecided"]


class MismatchedCabin(Cabin):
    """Mix training clips with generated noise, and test clips with the files in `test_noise_directory`."""

    def __init__(self, music_directory: Path, test_noise_directory: Path) -> None:
        super().__init__(music=music_directory)
        test_cabin = Cabin(noise=test_noise_directory, music=music_directory)
        self._test_cabin = test_cabin.select_for_testing(self.get_recording_digests(range(TEST_PART)))

    def draw_clip(self, utterance: Utterance, condition: str, part: int, epoch: int = 0) -> Clip:
        """Return the mix from the test cabin if `part` is the test part, and from this cabin otherwise."""
        if part == TEST_PART:
            return self._test_cabin.draw_clip(utterance, condition, part, epoch)
        return super().draw_clip(utterance, condition, part, epoch)


def write_van_noise(output_directory: Path) -> Path:
    """Write the noise of six vans to `output_directory`, and return it.

    Each has road noise that falls by 8 to 12 dB an octave, a cabin resonance, amplitude modulation at a diesel
    engine's firing rate, and a gearbox tone.
    """
    generator = np.random.default_rng(0)
    times_s = np.arange(15 * RATE_HZ) / RATE_HZ
    frequencies_hz = np.fft.rfftfreq(len(times_s), 1 / RATE_HZ)
    for index, slope_db in enumerate(np.linspace(8, 12, 6)):
        resonance = 1 + 4 * np.exp(-(((frequencies_hz - generator.uniform(130, 190)) / 15) ** 2))
        gains = resonance * np.maximum(frequencies_hz / 50, 1) ** (-slope_db / 6.02)
        road = np.fft.irfft(np.fft.rfft(generator.normal(size=len(times_s))) * gains)
        modulation = 1 + 0.6 * np.sin(2 * np.pi * generator.uniform(18, 30) * times_s)
        tone = 0.004 * np.sin(2 * np.pi * generator.uniform(700, 2500) * (times_s + 0.02 * np.sin(times_s)))
        samples = 0.1 * (road / road.std() * modulation + tone)
        soundfile.write(output_directory / f"van{index}.wav", samples, RATE_HZ, "PCM_24")
    return output_directory


def main() -> None:
    """Print each recipe's metrics for each task and kind of test noise."""
    parser = create_argument_parser(__doc__)
    parser.add_argument("--tasks", nargs="+", default=list(POSITIVE_LABELS))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_name:
        # Most of the recordings are broadband, so speech would be inaudible at the cobbled road's SNR of -35 dB.
        test_noises = {
            "vans": (write_van_noise(Path(temporary_name)), ("city", "highway+music10", "cobble")),
            "recordings": (arguments.data / "ambient", ("city", "city+music10")),
        }
        for task_name in arguments.tasks:
            corpus = sobervoice.read_corpus(arguments.data / f"{task_name}.csv", positive=POSITIVE_LABELS[task_name])
            for noise_name, (noise_directory, conditions) in test_noises.items():
                cabin = MismatchedCabin(arguments.data / "music", noise_directory)
                study = run_study(corpus, list(map(load_recipe, RECIPES)), cabin, conditions, ComputeConfig())
                metrics = Metrics(study.scores)
                uar_by_condition = metrics.table.pivot(index="recipe", columns="condition", values="uar")
                table = metrics.summary[SUMMARY_COLUMNS].join(uar_by_condition, on="recipe").round(1)
                print(f"{task_name}, {noise_name}", table.to_string(index=False), sep="\n", flush=True)


if __name__ == "__main__":
    main()
