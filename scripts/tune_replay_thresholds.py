"""Derive the constants of `detection/replay.py` on the training speakers of digits.csv, and print its error rates.

Usage: python -m scripts.tune_replay_thresholds DATA [--held-out]

Each speaker has five prompts of two to five digits, and a history of 90 check-ins that is drawn from their even
repetitions. Honest check-ins are drawn from the odd repetitions, so they share no audio with the history. With
--held-out, only the error rates at the shipped constants are printed, for the held-out speakers.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from scripts.check_in_simulation import list_speakers, load_tokens
from scripts.replay_simulation import REPLAY_CHANNELS, simulate_replay
from sobervoice.audio.samples import Samples
from sobervoice.detection import replay
from sobervoice.io.digests import derive_seed

HONEST = "honest"
DIGIT_COUNTS = (4, 2, 4, 3, 5)  # Of a prompt; the speakers take them in turn.
PROMPT_COUNT = 5
HISTORY_DAY_COUNT = 90
HONEST_CHECK_IN_COUNT = 15
FALSE_REJECT_BUDGET = 0.005  # For each of the two thresholds.
MISS_BUDGET = 0.01


def match_check_ins(data_directory: Path, speaker: str, digit_count: int) -> Iterator[dict[str, object]]:
    """Yield the best match of each recording in `speaker`'s honest check-ins, and in one replay per channel."""
    rng = np.random.default_rng(derive_seed("replay", speaker))
    tokens = load_tokens(data_directory, speaker)
    prompts = [rng.choice(sorted(tokens), digit_count, replace=False) for _ in range(PROMPT_COUNT)]

    def draw_check_in(parity: int) -> list[Samples]:
        repetitions = {digit: samples[parity::2] for digit, samples in tokens.items()}
        return [
            np.concatenate([repetitions[digit][rng.integers(len(repetitions[digit]))] for digit in prompt])
            for prompt in prompts
        ]

    history = [draw_check_in(0) for _ in range(HISTORY_DAY_COUNT)]
    earlier_signatures = [replay.extract_replay_signature(samples) for day in history for samples in day]
    check_ins = [(HONEST, draw_check_in(1)) for _ in range(HONEST_CHECK_IN_COUNT)]
    for channel in REPLAY_CHANNELS:
        originals = [history[day][index] for index, day in enumerate(rng.integers(len(history), size=PROMPT_COUNT))]
        check_ins.append((channel, [simulate_replay(samples, channel, rng) for samples in originals]))
    for index, (channel, recordings) in enumerate(check_ins):
        signatures = list(map(replay.extract_replay_signature, recordings))
        for match in replay.find_best_matches(signatures, earlier_signatures):
            yield {"channel": channel, "check_in": f"{speaker}/{index}", **match._asdict()}


def score_check_ins(matches: pd.DataFrame, slope_per_s: float) -> pd.DataFrame:
    """Return the `single` and `pooled` score of each check-in in `matches`, indexed by channel and check-in."""
    scores = matches["similarity"] + slope_per_s * matches["duration_s"]
    pairs = scores.groupby([matches["channel"], matches["check_in"]]).apply(replay.pool_scores)
    return pd.DataFrame(pairs.tolist(), pairs.index, ["single", "pooled"])


def derive_constants(matches: pd.DataFrame) -> tuple[float, float, float]:
    """Return the slope and the two thresholds, which keep the honest `matches` within `FALSE_REJECT_BUDGET`.

    Pooled scores of honest check-ins depend on the speaker, so that threshold lies midway to the replays' scores.
    """
    honest = matches[matches["channel"] == HONEST]
    slope_per_s = round(-np.polyfit(honest["duration_s"], honest["similarity"], 1)[0], 2)
    scores = score_check_ins(matches, slope_per_s)
    single_bound, pooled_bound = scores.loc[HONEST].quantile(1 - FALSE_REJECT_BUDGET)
    replay_bound = max(pooled_bound, scores.drop(HONEST)["pooled"].quantile(MISS_BUDGET))
    return slope_per_s, np.ceil(100 * single_bound) / 100, np.ceil(50 * (pooled_bound + replay_bound)) / 100


def print_rates(matches: pd.DataFrame, slope_per_s: float, single_threshold: float, pooled_threshold: float) -> None:
    """Print, per channel, how many check-ins are refused, and how many recordings would be refused alone."""
    scores = score_check_ins(matches, slope_per_s)
    refused = (scores["single"] > single_threshold) | (scores["pooled"] > pooled_threshold)
    refused_alone = matches["similarity"] + slope_per_s * matches["duration_s"] > single_threshold
    counts = {
        "check-ins": refused.groupby("channel").agg(["sum", "size"]),
        "recordings alone": refused_alone.groupby(matches["channel"]).agg(["sum", "size"]),
    }
    print(pd.concat(counts, axis=1).rename(columns={"sum": "refused", "size": "of"}).to_string())


def main() -> None:
    """Simulate the check-ins, and print the constants and the error rates."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--held-out", action="store_true")
    arguments = parser.parse_args()
    matches = pd.DataFrame(
        row
        for index, speaker in enumerate(list_speakers(arguments.data, held_out=arguments.held_out))
        for row in match_check_ins(arguments.data, speaker, DIGIT_COUNTS[index % len(DIGIT_COUNTS)])
    )
    constants = replay.SIMILARITY_SLOPE_PER_S, replay.SINGLE_THRESHOLD, replay.POOLED_THRESHOLD
    if not arguments.held_out:
        constants = derive_constants(matches)
        print("SIMILARITY_SLOPE_PER_S, SINGLE_THRESHOLD, POOLED_THRESHOLD:", *constants)
    print_rates(matches, *constants)


if __name__ == "__main__":
    main()
