"""The raw results of a study, from which every metric is derived."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from sobervoice.data.cabin.cabin import Cabin
from sobervoice.data.corpus.utterance import Corpus


@dataclass(frozen=True)
class Study:
    """The inputs and raw results of a study.

    Attributes:
        corpus: The corpus that was studied.
        cabin: The noise, music and rooms of the test conditions.
        seed: The seed of all random choices.
        scores: One row per recipe, condition and test utterance; docs/studies.md lists the columns.
        evidence: One row per `recipe`, `condition` and number of `clips` scored together from one session, with the
            mean `speech_s`, and `uar`, `vote_uar`, `caught`, `missed`, `false_alarms` and `undecided` in percent.
        notes: Caveats for the report.
        not_run: The reason for each recipe that was skipped.
        histories: Each network recipe's training history, with one row per fold and epoch.
        markers: The result of `compute_marker_means`.
        trips: The result of `simulate_trips`.
    """

    corpus: Corpus
    cabin: Cabin
    seed: int
    scores: pd.DataFrame
    evidence: pd.DataFrame
    notes: Sequence[str] = ()
    not_run: Mapping[str, str] = field(default_factory=dict)
    histories: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    markers: pd.DataFrame | None = None
    trips: pd.DataFrame | None = None

    def get_fold_speakers(self) -> dict[str, list[str]]:
        """Return the sorted test speakers of each fold."""
        test_scores = self.scores[self.scores["split"] == "test"]
        return {str(fold): sorted(set(rows["speaker"])) for fold, rows in test_scores.groupby("fold", sort=False)}
