"""Simulated trips: each test session is concatenated and streamed through the monitor."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import groupby

import numpy as np
import pandas as pd

from sobervoice.audio.samples import RATE_HZ
from sobervoice.data.cabin.cabin import Cabin
from sobervoice.data.cabin.trip import Trip
from sobervoice.data.corpus.utterance import Utterance
from sobervoice.detection.detector import Detector
from sobervoice.detection.enrolled_speaker import EnrolledSpeaker
from sobervoice.detection.monitor import Monitor
from sobervoice.detection.reading import Reading
from sobervoice.evaluation.sorting import get_natural_sort_key
from sobervoice.parallel import ComputeConfig, map_ordered
from sobervoice.training.detector import get_session_id

# For each recipe: its detector, and one speaker's enrolment with that detector.
MonitorSetups = dict[str, tuple[Detector, EnrolledSpeaker]]


def simulate_trips(
    utterances: Sequence[Utterance],
    setups_by_speaker: Mapping[str, MonitorSetups],
    cabin: Cabin,
    conditions: Sequence[str],
    compute: ComputeConfig,
) -> pd.DataFrame:
    """Stream each session of `utterances` in `conditions`, and return one row per recipe, condition and session."""
    sessions = defaultdict(list)
    for utterance in sorted(utterances, key=lambda utterance: get_natural_sort_key(utterance.id)):
        sessions[utterance.speaker, get_session_id(utterance), utterance.positive, utterance.bac_permille].append(
            utterance
        )
    tasks = [
        (setups_by_speaker[session[0].speaker], cabin.trip(session, condition))
        for condition in conditions
        for session in sessions.values()
    ]
    return pd.DataFrame([row for rows in map_ordered(_simulate_trip, tasks, compute, "Driving") for row in rows])


def find_alarm_times_s(readings: Sequence[Reading]) -> list[float]:
    """Return the start time of each run of `signs` in `readings`."""
    runs = groupby(readings, lambda reading: reading.verdict == "signs")
    return [next(run).time_s or 0.0 for is_alarm, run in runs if is_alarm]


def _simulate_trip(task: tuple[MonitorSetups, Trip]) -> list[dict[str, object]]:
    setups, trip = task
    utterance = trip.utterances[0]
    monitors = {
        recipe: Monitor(detector, profile=speaker, traits=utterance.traits)
        for recipe, (detector, speaker) in setups.items()
    }
    readings: dict[str, list[Reading]] = defaultdict(list)
    sample_count = 0
    for block in trip.blocks():
        sample_count += len(block)
        for recipe, monitor in monitors.items():
            readings[recipe] += monitor.push(block)
    rows: list[dict[str, object]] = []
    for recipe, monitor in monitors.items():
        alarm_times_s = find_alarm_times_s([*readings[recipe], *monitor.finish()])
        rows.append(
            {
                "recipe": recipe,
                "condition": trip.condition,
                "speaker": utterance.speaker,
                "session": get_session_id(utterance),
                "positive": bool(utterance.positive),
                "duration_s": sample_count / RATE_HZ,
                "alarms": len(alarm_times_s),
                "first_alarm_s": alarm_times_s[0] if alarm_times_s else np.nan,
            }
        )
    return rows
