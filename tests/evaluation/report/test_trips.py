from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from sobervoice.evaluation.report.trips import build_trip_section
from sobervoice.evaluation.trips import find_alarm_times_s


def test_a_run_of_signs_is_one_alarm():
    verdicts = ["cannot_tell", "signs", "signs", "no_signs", "signs"]
    readings = [SimpleNamespace(verdict=verdict, time_s=time_s) for time_s, verdict in enumerate(verdicts)]
    assert find_alarm_times_s(readings) == [1, 4]


def test_trip_summary_has_rates_and_a_poisson_interval():
    trips = pd.DataFrame(
        {"recipe": "a", "condition": "city", "speaker": list("xyzxy"), "session": "1", "duration_s": 900.0}
        | {
            "positive": [True] * 3 + [False] * 2,
            "alarms": [1, 2, 0, 3, 0],
            "first_alarm_s": [10, 30, np.nan, 5, np.nan],
        }
    )
    row = build_trip_section(trips).tables[0].to_data_frame().iloc[0]
    assert list(row[["trips_caught", "time_to_alarm_s", "falsely_alarmed"]]) == pytest.approx([200 / 3, 20, 50])
    # The exact 95 % interval of a Poisson count of 3 is 0.619 to 8.767.
    assert list(row.filter(like="alarms_an_hour")) == pytest.approx([6, 1.237, 17.535], abs=0.002)


@pytest.mark.parametrize("positive", [False, True])
def test_trips_of_one_class_without_alarms_give_no_warning(positive):
    trips = pd.DataFrame(
        {"recipe": "a", "condition": "city", "speaker": list("xy"), "session": "1", "duration_s": 900.0}
        | {"positive": positive, "alarms": 0, "first_alarm_s": np.nan}
    )
    row = build_trip_section(trips).tables[0].to_data_frame().iloc[0]
    assert np.isnan(row["time_to_alarm_s"])
    assert np.isnan(row["alarms_an_hour"]) == positive
