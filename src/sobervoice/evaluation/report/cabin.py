"""The report section on the SNRs of the test clips: figure 1 of the in-car paper, unweighted and A-weighted."""

import math
from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import stats

from sobervoice.audio.samples import Floats
from sobervoice.data.cabin.cabin import TEST_PART
from sobervoice.data.cabin.conditions import ROADS
from sobervoice.data.cabin.weighting import compute_a_weighted_snr_db
from sobervoice.evaluation.metrics import Metrics
from sobervoice.evaluation.report.figure import PAGE_WIDTH_IN, Figure, get_series_colour
from sobervoice.evaluation.report.page import Section
from sobervoice.evaluation.report.table import Table
from sobervoice.evaluation.study import Study

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_A_WEIGHTED_CLIPS = 32  # A sample suffices, and the A-weighted SNR requires decoding the audio again.


def build_cabin_section(metrics: Metrics, study: Study) -> Section | None:
    """Return the section on added noise, or None if `study` has no condition with road noise alone."""
    roads = [road for road in ROADS if road in metrics.conditions]
    if not roads:
        return None
    clips = metrics.test_scores[metrics.test_scores["recipe"] == metrics.recipes[0]]
    snrs_db = {road: clips["snr_db"][clips["condition"] == road].to_numpy(float) for road in roads}
    weighted_moments_db = {
        road: (snrs_db[road].mean() + gains_db.mean(), float(np.hypot(snrs_db[road].std(), gains_db.std())))
        for road, gains_db in _measure_a_weighting_gains_db(study, set(clips["utterance"]), roads).items()
    }
    frame = pd.DataFrame(
        [(road, snr.mean(), snr.std(), *weighted_moments_db.get(road, (None, None))) for road, snr in snrs_db.items()],
        columns=["Road", "Mean SNR, dB", "SD, dB", "Mean A-weighted SNR, dB", "A-weighted SD, dB"],
    )
    figure = Figure(
        "snr",
        "Speech-to-noise ratios of the test clips and fitted Gaussians: solid unweighted, dashed A-weighted.",
        partial(_draw_snr_distributions, snrs_db, weighted_moments_db),
        (PAGE_WIDTH_IN, 2.0),
    )
    caption = f"The gain from A-weighting was measured on up to {_MAX_A_WEIGHTED_CLIPS} test utterances."
    return Section("Cabin sound", _describe_noise(study, metrics), [Table(caption, frame, name="snr")], [figure])


def _describe_noise(study: Study, metrics: Metrics) -> str:
    cabin = study.cabin
    if cabin.noise is None:
        text = "Road noise was generated; its presets are constructions, not measurements of cars."
    else:
        assignment = "each on the road that it names" if cabin.noise.is_grouped_by_road else "each on every road"
        text = f"Road noise came from {len(cabin.noise.recordings)} recordings, {assignment}."
    text += f' Its levels are the setting "{cabin.levels}".'
    if cabin.music and any("music" in condition for condition in metrics.conditions):
        text += f" Music came from {len(cabin.music.recordings)} songs, at levels set against the speech alone."
    return text + (
        " Training and test share none of these sounds. Added noise does not make people speak louder, "
        "higher and slower, as real noise does."
    )


def _measure_a_weighting_gains_db(study: Study, utterance_ids: set[str], roads: list[str]) -> dict[str, Floats]:
    """Return the A-weighted minus the unweighted SNR on each of `roads`, for a sample of `utterance_ids`."""
    utterances = [utterance for utterance in study.corpus.utterances if utterance.id in utterance_ids]
    utterances.sort(key=lambda utterance: utterance.id)
    gains_db = defaultdict(list)
    for utterance in utterances[:: math.ceil(len(utterance_ids) / _MAX_A_WEIGHTED_CLIPS)]:
        speech = utterance.load()
        for road in roads:
            if speech.any() and (mix := study.cabin.draw_clip(utterance, road, TEST_PART).mix):
                gains_db[road].append(compute_a_weighted_snr_db(speech, mix) - mix.snr_db)
    return {road: np.array(values) for road, values in gains_db.items()}


def _draw_snr_distributions(
    snrs_db: Mapping[str, Floats], weighted_moments_db: Mapping[str, tuple[float, float]], axes: Axes
) -> None:
    z = np.linspace(-3.5, 3.5, 80)
    normal_density = stats.norm.pdf(z)
    for index, (road, snr_db) in enumerate(snrs_db.items()):
        colour = get_series_colour(index)
        density, edges = np.histogram(snr_db, np.arange(snr_db.min(), snr_db.max() + 2, 1.5), density=True)
        axes.stairs(density, edges, fill=True, color=colour, alpha=0.2)
        if std := snr_db.std():
            axes.plot(snr_db.mean() + std * z, normal_density / std, color=colour, label=road)
        if std and road in weighted_moments_db:
            weighted_mean, weighted_std = weighted_moments_db[road]
            axes.plot(
                weighted_mean + weighted_std * z, normal_density / weighted_std, "--", color=colour, linewidth=0.9
            )
    axes.set(xlabel="SNR (dB)", ylabel="Density")
    axes.locator_params("y", nbins=3)
