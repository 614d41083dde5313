"""Change the tempo and pitch of speech with Praat's PSOLA. The preset sizes are conventions, not effects of alcohol."""

from typing import NamedTuple

import numpy as np
import parselmouth
from parselmouth.praat import call, run

from sobervoice.audio.samples import RATE_HZ, Samples


class ProsodyChange(NamedTuple):
    """A speaking rate factor `tempo`, and a pitch shift in `semitones`. The formants are unchanged."""

    tempo: float
    semitones: float

    def apply(self, samples: Samples) -> Samples:
        """Return the 16 kHz `samples` resynthesized with this change, as float32."""
        run("random_initializeWithSeedUnsafelyButPredictably (1)")  # PSOLA splits unvoiced intervals at random.
        sound = parselmouth.Sound(samples.astype(np.float64), RATE_HZ)
        manipulation = call(sound, "To Manipulation", 0.01, 60, 500)
        pitch_tier = call(manipulation, "Extract pitch tier")
        call(pitch_tier, "Multiply frequencies", sound.xmin, sound.xmax, 2 ** (self.semitones / 12))
        call([pitch_tier, manipulation], "Replace pitch tier")
        duration_tier = call(manipulation, "Extract duration tier")
        call(duration_tier, "Add point", 0, 1 / self.tempo)
        call([duration_tier, manipulation], "Replace duration tier")
        return call(manipulation, "Get resynthesis (overlap-add)").values[0].astype(np.float32)


NO_CHANGE = ProsodyChange(1.0, 0.0)  # A control that has the resynthesis artefacts alone.
SMALL_CHANGE = ProsodyChange(0.92, 0.7)
LARGE_CHANGE = ProsodyChange(0.8, 1.5)
