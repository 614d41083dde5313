"""Run the in-car study as a researcher would script it with audiomentations, openSMILE and scikit-learn.

    python -m benchmarks.in_car_peer MANIFEST POSITIVE SOUNDS OUT.csv

SOUNDS contains train/ and test/, each with WAV files in city/, highway/, cobble/ and music/. It uses every core,
reads each utterance once and extracts the features of each mix once. It writes UARs only: no calibration, verdicts,
intervals, votes or report.
"""

import random
import sys
from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np
import opensmile
import pandas as pd
import soundfile
from audiomentations import AddBackgroundNoise
from joblib import Parallel, delayed
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import LinearSVC

SNR_DB = {"city": 5, "highway": -15, "cobble": -35}
ROAD_CONDITIONS = ["clean", *SNR_DB]
CONDITIONS = ROAD_CONDITIONS + [f"{road}+music{ratio}" for road in SNR_DB for ratio in (20, 15, 10, 5)]
RECIPES = {"svm-clean": ["clean"], "svm-noise": ROAD_CONDITIONS, "svm-noise-music": CONDITIONS}

type MixKey = tuple[str, str]  # the split of the noise recordings, and the condition


@cache
def get_extractor() -> opensmile.Smile:
    """Return this process's extractor of IS11 functionals."""
    return opensmile.Smile(opensmile.FeatureSet.IS11, opensmile.FeatureLevel.Functionals)


@cache
def get_mixer(noise_directory: Path, min_snr_db: float, max_snr_db: float) -> AddBackgroundNoise:
    """Return a transform that adds a file from `noise_directory` at a uniformly drawn SNR."""
    return AddBackgroundNoise(noise_directory, min_snr_db=min_snr_db, max_snr_db=max_snr_db, p=1.0)


def extract_features(path: Path, mix_keys: set[MixKey], sound_directory: Path) -> dict[MixKey, np.ndarray]:
    """Return the IS11 features of the utterance at `path` in each of `mix_keys`."""
    random.seed(path.name)
    speech, sample_rate = soundfile.read(path, dtype="float32")
    features = {}
    for split, condition in sorted(mix_keys):
        road, _, ratio = condition.partition("+music")
        mixed = speech
        if road in SNR_DB:
            mixed = get_mixer(sound_directory / split / road, SNR_DB[road] - 7, SNR_DB[road] + 7)(speech, sample_rate)
        if ratio:
            mixed = (
                mixed
                + get_mixer(sound_directory / split / "music", int(ratio), int(ratio))(speech, sample_rate)
                - speech
            )
        mixed = mixed / max(1.0, 1.01 * np.abs(mixed).max())  # openSMILE takes 16-bit samples
        features[split, condition] = get_extractor()(mixed, sample_rate).ravel()
    return features


def predict_labels(train: np.ndarray, labels: np.ndarray, test: np.ndarray) -> np.ndarray:
    """Fit on `train` (clips, features), and predict `test` (clips, conditions, features)."""
    centring = StandardScaler(with_std=False)  # the solver then needs far fewer iterations
    model = make_pipeline(MinMaxScaler(), centring, LinearSVC(C=0.05, loss="hinge", class_weight="balanced"))
    return model.fit(train, labels).predict(test.reshape(-1, test.shape[-1])).reshape(test.shape[:-1])


def run_study(manifest_path: Path, positive_label: str, sound_directory: Path) -> pd.DataFrame:
    """Cross-validate each recipe on the folds of `manifest_path`, and return its UAR in each condition."""
    table = pd.read_csv(manifest_path)
    labels = (table["label"] == positive_label).to_numpy()
    required_mixes: dict[int, set[MixKey]] = defaultdict(lambda: {("test", condition) for condition in CONDITIONS})
    fits = []
    for fold in table["fold"].unique():
        test, train = np.flatnonzero(table["fold"] == fold), np.flatnonzero(table["fold"] != fold)
        for recipe, conditions in RECIPES.items():
            assigned_conditions = np.random.default_rng(0).permutation(np.resize(conditions, len(table)))[train]
            mixes = [("test" if condition == "clean" else "train", str(condition)) for condition in assigned_conditions]
            for row, mix in zip(train, mixes, strict=True):
                required_mixes[row].add(mix)
            fits.append((recipe, train, mixes, test))
    with Parallel(n_jobs=-1) as parallel:
        features = parallel(
            delayed(extract_features)(manifest_path.parent / path, required_mixes[row], sound_directory)
            for row, path in enumerate(table["path"])
        )
        predictions = parallel(
            delayed(predict_labels)(
                np.array([features[row][mix] for row, mix in zip(train, mixes, strict=True)]),
                labels[train],
                np.array([[features[row]["test", condition] for condition in CONDITIONS] for row in test]),
            )
            for _, train, mixes, test in fits
        )
    predicted_labels = {recipe: np.zeros((len(table), len(CONDITIONS)), bool) for recipe in RECIPES}
    for (recipe, _, _, test), predicted in zip(fits, predictions, strict=True):
        predicted_labels[recipe][test] = predicted
    rows = [
        (recipe, condition, 100 * balanced_accuracy_score(labels, predicted_labels[recipe][:, column]))
        for recipe in RECIPES
        for column, condition in enumerate(CONDITIONS)
    ]
    return pd.DataFrame(rows, columns=["recipe", "condition", "uar"])


if __name__ == "__main__":
    # Imported by name, so that workers import the functions instead of unpickling copies with empty caches.
    from benchmarks import in_car_peer

    manifest_path, positive_label, sound_directory, output_path = sys.argv[1:]
    in_car_peer.run_study(Path(manifest_path), positive_label, Path(sound_directory)).to_csv(output_path, index=False)
