"""The report section on the monitor's alarms during simulated trips."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.stats import chi2

from sobervoice.data.bootstrap import SpeakerBootstrap
from sobervoice.evaluation.report.figure import Figure, get_series_colour
from sobervoice.evaluation.report.page import Section
from sobervoice.evaluation.report.table import Number, Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def build_trip_section(trips: pd.DataFrame | None) -> Section | None:
    """Return the section on `trips`, the result of `simulate_trips`, or None if there are none."""
    if trips is None or trips.empty:
        return None
    bootstrap = SpeakerBootstrap(trips["speaker"])
    summary_frame = pd.DataFrame(
        {"Recipe": recipe, "Condition": condition} | _summarize_trips(bootstrap, rows)
        for (recipe, condition), rows in trips.groupby(["recipe", "condition"], sort=False)
    )
    text = (
        "Each test session was joined into one drive, with pauses of 1 to 6 s, and played through the monitor. The "
        f"median drive lasts {trips['duration_s'].median():.0f} s. An alarm is a verdict of signs that does not follow "
        "another. Alarms an hour are those on negative trips, with an exact Poisson interval; the drives are dense "
        "with speech and each starts afresh, so a real hour differs. The time to an alarm is the median over the "
        "positive trips that were caught."
    )
    trip_frame = trips.astype({"positive": str}).rename(
        columns=lambda column: column.replace("_s", ", s").replace("_", " ").capitalize()
    )
    tables = [
        Table("Trips caught and falsely alarmed are in percent.", summary_frame, name="trips", text_column_count=2),
        Table("Each trip", trip_frame, name="trips-each", text_column_count=5, collapsed=True),
    ]
    figure = Figure(
        "trips",
        "Trips with an alarm so far, over all conditions: solid positive, dashed negative.",
        partial(_draw_cumulative_alarms, trips),
    )
    return Section("Trips", text, tables, [figure])


def _summarize_trips(bootstrap: SpeakerBootstrap, trips: pd.DataFrame) -> dict[str, object]:
    positive, alarm_mask = trips["positive"].to_numpy(), trips["alarms"].to_numpy() > 0
    negative_hours = trips["duration_s"][~positive].sum() / 3600
    return {
        "Positive trips": int(positive.sum()),
        "Trips caught": Number.from_samples(100 * bootstrap.resample_mean(trips["speaker"], alarm_mask, positive)),
        "Time to alarm, s": trips["first_alarm_s"][positive].dropna().median(),
        "Negative trips": int((~positive).sum()),
        "Falsely alarmed": Number.from_samples(100 * bootstrap.resample_mean(trips["speaker"], alarm_mask, ~positive)),
        "Hours": Number(negative_hours, format_spec=".2f"),
        "Alarms an hour": _estimate_poisson_rate(trips["alarms"][~positive].sum(), negative_hours),
    }


def _estimate_poisson_rate(event_count: int, hours: float) -> Number:
    """Return the events per hour with the exact (Garwood) 95 % interval, or NaN if `hours` is 0."""
    if not hours:
        return Number(np.nan, np.nan, np.nan)
    low = chi2.ppf(0.025, 2 * event_count) / 2 if event_count else 0
    high = chi2.ppf(0.975, 2 * event_count + 2) / 2
    return Number(event_count / hours, low / hours, high / hours)


def _draw_cumulative_alarms(trips: pd.DataFrame, axes: Axes) -> None:
    times_s = np.linspace(0, trips["duration_s"].max(), 200)
    for index, (recipe, recipe_rows) in enumerate(trips.groupby("recipe", sort=False)):
        colour = get_series_colour(index)
        axes.plot([], [], color=colour, label=recipe)
        for positive, rows in recipe_rows.groupby("positive"):
            percentages = 100 * (rows["first_alarm_s"].to_numpy() <= times_s[:, None]).mean(axis=1)
            axes.plot(times_s, percentages, "-" if positive else "--", color=colour, clip_on=False)
    axes.set(xlabel="Time into the trip (s)", ylabel="Trips with an alarm (%)", ylim=(0, 100))
