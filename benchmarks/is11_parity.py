"""Compare the UAR of our IS11 features with that of openSMILE's, with the same folds and the same classifier."""

import os
from pathlib import Path
from time import perf_counter

import numpy as np
import opensmile
import pandas as pd
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC

from benchmarks.corpora import POSITIVE_LABELS, clip_to_int16_range
from benchmarks.harness import Timing, run_benchmarks
from sobervoice.audio.loading import load_audio
from sobervoice.audio.samples import RATE_HZ, Floats, Samples
from sobervoice.features.is11 import is11


def benchmark_parity(data_directory: Path, quick: bool) -> list[Timing]:
    """Time our extraction on each task, and note the UAR of both feature sets."""
    timings, uar_pairs = [], []
    for task_name in POSITIVE_LABELS:
        table = pd.read_csv(data_directory / f"{task_name}.csv")
        if quick:
            table = table.groupby(["fold", "label"]).head(2)
        clips = [load_audio(data_directory / path) for path in table["path"]]
        is11(clips[0])  # compiles the kernels
        start_s = perf_counter()
        features = np.array([is11(clip) for clip in clips])
        duration_s = perf_counter() - start_s
        peer_features = _extract_peer_features(clips, f"{task_name}-{len(clips)}")
        uar_pairs.append((_compute_uar(features, table), _compute_uar(peer_features, table)))
        timings.append(Timing(f"IS11 of {task_name}.csv", duration_s, note=_format_note(*uar_pairs[-1])))
    total_s = sum(timing.duration_s for timing in timings)
    mean_note = f"mean {_format_note(*np.mean(uar_pairs, axis=0))}"
    return [*timings, Timing("IS11 of the three tasks", total_s, note=mean_note)]


def _extract_peer_features(clips: list[Samples], cache_key: str) -> Floats:
    """Return openSMILE's features of `clips`. They take minutes, so PEER_FEATURES may name a cache directory."""
    cache_directory = os.environ.get("PEER_FEATURES")
    cache_path = Path(cache_directory, f"{cache_key}.npy") if cache_directory else None
    if cache_path and cache_path.exists():
        return np.load(cache_path)
    extractor = opensmile.Smile(opensmile.FeatureSet.IS11)
    features = np.array([extractor(clip_to_int16_range(clip), RATE_HZ).ravel() for clip in clips])
    if cache_path:
        np.save(cache_path, features)
    return features


def _compute_uar(features: Floats, table: pd.DataFrame) -> float:
    model = make_pipeline(MinMaxScaler(), SVC(C=0.05, kernel=_compute_linear_kernel, class_weight="balanced"))
    labels = table["label"].to_numpy(str)
    predictions = cross_val_predict(model, features.astype(float), labels, groups=table["fold"], cv=LeaveOneGroupOut())
    return 100 * balanced_accuracy_score(labels, predictions)


def _compute_linear_kernel(left: Floats, right: Floats) -> Floats:
    """Return the same Gram matrix as kernel="linear", but through BLAS, which is many times faster."""
    return left @ right.T


def _format_note(uar: float, peer_uar: float) -> str:
    return f"UAR {uar:.1f}, openSMILE's features {peer_uar:.1f}"


if __name__ == "__main__":
    run_benchmarks(benchmark_parity)
