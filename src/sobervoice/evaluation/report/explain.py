"""The report sections of `sobervoice explain`."""

import math
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from sobervoice.audio.samples import Floats, Samples
from sobervoice.evaluation.explain.attribution import Attributions, compute_rank_stability
from sobervoice.evaluation.explain.occlusion import OcclusionResult
from sobervoice.evaluation.explain.probes import Probe, WeightProbe
from sobervoice.evaluation.report.figure import GREY, PAGE_WIDTH_IN, Figure, estimate_label_width_in, get_series_colour
from sobervoice.evaluation.report.page import Section
from sobervoice.evaluation.report.table import Number, Table
from sobervoice.features.logmel import BIN_HZ, compute_log_mel, get_mel_filters

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TOP_FAMILY_COUNT = 3
_TOP_FEATURE_COUNT = 25
_DYNAMIC_RANGE_DB = 70
_TICKS_HZ = (250, 1000, 2000, 4000)
_MAX_FRAME_COUNT = 1500


def build_family_section(
    probe: Probe, shares: pd.Series[float], fold_shares: pd.DataFrame, method_text: str
) -> Section:
    """Return the section on the `shares` of feature families from `probe`.

    `fold_shares` has one column of shares per fold, and `method_text` explains how both were computed.
    """
    shares = shares.sort_values(ascending=False)
    fold_shares = fold_shares.reindex(shares.index)
    fold_count = fold_shares.shape[1]
    frame = pd.DataFrame({"Family": shares.index, "Share": shares.to_numpy()})
    text, detail_tables = f"{probe.description} {method_text}", []
    caption = "Each family's share."
    if isinstance(probe, WeightProbe):
        features = probe.features.assign(square=probe.features["weight"] ** 2)
        families = features.groupby("family")["square"].agg(["size", "mean"]).loc[shares.index]
        relative_weights = np.sqrt(families["mean"] / features["square"].mean())
        frame["Features"] = families["size"].tolist()
        frame["Weight"] = pd.Series([Number(weight, format_spec=".2f") for weight in relative_weights])
        text += (
            " A large family can reach a large share with small weights, so Weight gives the RMS of a family's "
            "standardised weights, with 1 for the average feature. Features that move together share their credit."
        )
        detail_tables.append(_build_feature_table(features.nlargest(_TOP_FEATURE_COUNT, "square")))
    if fold_count > 1:
        top_mask = fold_shares.rank(ascending=False) <= _TOP_FAMILY_COUNT
        frame["Lowest share"] = fold_shares.min(axis=1).to_numpy()
        frame["Highest share"] = fold_shares.max(axis=1).to_numpy()
        frame[f"Folds in top {_TOP_FAMILY_COUNT}"] = top_mask.sum(axis=1).tolist()
        stability = compute_rank_stability(fold_shares)
        text += f"\n\nThe mean rank correlation between two of the {fold_count} folds is {stability:.2f}."
        caption += " Dots are the folds."
        fold_frame = fold_shares.rename(columns="Fold {}".format).rename_axis("Family").reset_index()
        detail_tables.append(Table("Shares in each fold", fold_frame, name="families-by-fold", collapsed=True))
    figure = Figure(
        "families",
        caption,
        partial(_draw_families, shares, fold_shares),
        (PAGE_WIDTH_IN, 0.7 + 0.2 * len(shares)),
        left_margin_in=estimate_label_width_in(list(shares.index)),
    )
    tables = [Table("Shares in percent.", frame, name="families"), *detail_tables]
    return Section("Families of features", text, tables, [figure])


def build_correlation_section(correlations: pd.Series[float], fold_correlations: pd.DataFrame) -> Section | None:
    """Return the section on the markers' `correlations` with the score, and their range over `fold_correlations`."""
    correlations = correlations.dropna().sort_values(ascending=False, key=abs)
    if correlations.empty:
        return None
    columns = {"r": correlations}
    if fold_correlations.shape[1] > 1:
        columns |= {"Lowest r": fold_correlations.min(axis=1), "Highest r": fold_correlations.max(axis=1)}
    frame = pd.DataFrame(columns).loc[correlations.index].map(partial(Number, format_spec="+.2f"))
    text = (
        "How closely the score follows each marker of the voice within speakers, whatever features the detector "
        "uses. The range is over the folds. A correlation does not show that the detector measures the marker."
    )
    table = Table("Pearson's r with the score.", frame.rename_axis("Marker").reset_index(), name="markers")
    return Section("Markers that the score follows", text, [table])


def build_occlusion_section(results: Sequence[OcclusionResult], probe: Probe, attributions: Attributions) -> Section:
    """Return the section with a spectrogram for each of `results`, and those recordings' `attributions`."""
    text = (
        "Each moment was cut out in turn, and the rest was scored as any recording is. A moment's effect is how "
        "much higher the score is with it. Effects need not add up to the score: a cue that runs through a whole "
        "recording shows at no one moment."
    )
    figures = [
        Figure(
            f"moments-{number}",
            f"{result.utterance_id}, with a score of {result.score:.2f}. "
            "Orange moments raise it, and blue ones lower it.",
            partial(_draw_occlusion, _compute_spectrogram(result.samples), result.edges_s, result.effects),
            (PAGE_WIDTH_IN, 2.9),
            grid_shape=(2, 1),
            left_margin_in=0.65,
            spacing=(0, 0.08),
        )
        for number, result in enumerate(results, 1)
    ]
    records = [
        (
            result.utterance_id,
            *(Number(edge_s, format_spec=".2f") for edge_s in result.edges_s[index : index + 2]),
            Number(effect, format_spec="+.3f"),
        )
        for result in results
        for index, effect in enumerate(result.effects)
    ]
    effect_frame = pd.DataFrame(records, columns=["Recording", "Start, s", "End, s", "Effect"])
    contributions = attributions.contributions.loc[[result.utterance_id for result in results]].stack()
    contribution_frame = pd.DataFrame(
        {
            "Recording": contributions.index.get_level_values(0),
            "Family": contributions.index.get_level_values(1),
            "Part": [Number(value, format_spec="+.3f") for value in contributions.to_numpy()],
        }
    )
    caption = f"Each family's part in these recordings, in {probe.unit}"
    tables = [
        Table("Every moment's effect on the score", effect_frame, name="moments", collapsed=True),
        Table(caption, contribution_frame, name="recordings", text_column_count=2, collapsed=True),
    ]
    return Section("Moments", text, tables, figures)


def _build_feature_table(features: pd.DataFrame) -> Table:
    frame = pd.DataFrame(
        {
            "Feature": features["feature"],
            "Family": features["family"],
            "Weight": features["weight"].map(partial(Number, format_spec="+.3g")),
        }
    )
    caption = "The largest standardised weights: what one standard deviation adds to the output"
    return Table(caption, frame, name="features", text_column_count=2, collapsed=True)


def _compute_spectrogram(samples: Samples) -> Samples:
    levels_db = compute_log_mel(samples)
    return levels_db[:, :: math.ceil(levels_db.shape[1] / _MAX_FRAME_COUNT)]


def _draw_families(shares: pd.Series[float], fold_shares: pd.DataFrame, axes: Axes) -> None:
    y = np.arange(len(shares))
    axes.barh(y, shares, 0.7, color=get_series_colour(0), alpha=0.6)
    if fold_shares.shape[1] > 1:
        axes.plot(fold_shares.to_numpy(), y, ".", color="black", markersize=3)
    axes.set_yticks(y, list(shares.index))
    axes.set(xlabel="Share (%)", ylim=(len(y) - 0.4, -0.6))
    axes.grid(False, axis="y")


def _draw_occlusion(
    levels_db: Samples, edges_s: Floats, effects: Floats, spectrogram_axes: Axes, effect_axes: Axes
) -> None:
    from matplotlib.colors import to_rgba

    spectrogram_axes.get_gridspec().set_height_ratios((2.2, 1))  # type: ignore[union-attr]
    band_count, max_db = len(levels_db), float(levels_db.max())
    extent = (0, edges_s[-1], 0, band_count)
    spectrogram_axes.imshow(
        levels_db, "Greys", origin="lower", aspect="auto", extent=extent, vmin=max_db - _DYNAMIC_RANGE_DB, vmax=max_db
    )
    effects = np.nan_to_num(effects)
    colours = [get_series_colour(int(effect > 0)) for effect in effects]
    opacities = 0.5 * (effects / (np.abs(effects).max() or 1)) ** 2
    overlay_colours = list(map(to_rgba, colours, opacities, strict=True))
    spectrogram_axes.bar(edges_s[:-1], band_count, np.diff(edges_s), align="edge", color=overlay_colours)
    centres_hz = BIN_HZ[get_mel_filters().argmax(axis=0)]
    ticks = np.interp(_TICKS_HZ, centres_hz, np.arange(band_count) + 0.5)
    spectrogram_axes.set_yticks(ticks, [f"{tick_hz / 1000:g}" for tick_hz in _TICKS_HZ])
    spectrogram_axes.set(ylabel="Frequency (kHz)", xticklabels=[], xlim=extent[:2], ylim=extent[2:])
    spectrogram_axes.grid(False)
    effect_axes.bar(edges_s[:-1], effects, np.diff(edges_s), align="edge", color=colours)
    effect_axes.axhline(0, color=GREY, linewidth=0.8)
    effect_axes.set(xlabel="Time (s)", ylabel="Effect", xlim=extent[:2])
