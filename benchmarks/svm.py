"""Time the SVM's fit at the size of ALC's training set, on IS11 features of real speech in several conditions."""

from pathlib import Path

import numpy as np
from sklearn.preprocessing import minmax_scale
from sklearn.svm import LinearSVC

import sobervoice
from benchmarks.harness import Timing, run_benchmarks, time_functions
from sobervoice.data.cabin.cabin import Cabin
from sobervoice.features.is11 import Is11
from sobervoice.parallel import ComputeConfig
from sobervoice.training.extract import map_clips
from sobervoice.training.hinge import fit_hinge

COMPLEXITY = 0.05  # the SVM's C


def benchmark_svm(data_directory: Path, quick: bool) -> list[Timing]:
    """Time our solver against `LinearSVC`, and note the objective value that each reaches."""
    utterances = sobervoice.read_corpus(data_directory / "intensity.csv", positive="strong").utterances
    cabin = Cabin(music=data_directory / "music")
    clips = [cabin.draw_clip(utterance, condition, 0) for utterance in utterances for condition in cabin.conditions[:7]]
    clips = clips[: 300 if quick else 9360]
    features = minmax_scale(np.stack(list(map_clips(Is11().extract_features, clips, ComputeConfig(), "Measuring"))))
    labels = np.array([clip.utterance.positive for clip in clips])
    centred_features = features - features.mean(axis=0)
    solutions = {}

    def fit_ours() -> None:
        solutions["ours"] = fit_hinge(centred_features, labels, np.full(len(labels), COMPLEXITY))

    def fit_peer(inputs: np.ndarray) -> tuple[np.ndarray, float]:
        model = LinearSVC(loss="hinge", C=COMPLEXITY, random_state=0).fit(inputs, labels)
        return model.coef_[0], model.intercept_[0]

    def compute_objective(weights: np.ndarray, bias: float) -> float:
        losses = np.maximum(0, 1 - np.where(labels, 1, -1) * (centred_features @ weights + bias))
        return weights @ weights / 2 + COMPLEXITY * losses.sum()

    fit_ours()  # compiles the solver
    duration_s, peer_duration_s = time_functions(
        fit_ours, lambda: solutions.update(peer=fit_peer(centred_features)), repeat_count=3, warm_up=False
    )
    (default_duration_s,) = time_functions(lambda: fit_peer(features), repeat_count=1, warm_up=False)
    note = (
        f"objectives {compute_objective(*solutions['ours']):.2f} and {compute_objective(*solutions['peer']):.2f}; "
        f"default, not centred: {default_duration_s:.3g} s"
    )
    job = "SVM fit, {:,} x {:,}, one core".format(*features.shape)
    return [Timing(job, duration_s, "`LinearSVC`, on the same centred features", peer_duration_s, note)]


if __name__ == "__main__":
    run_benchmarks(benchmark_svm)
