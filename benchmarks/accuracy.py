"""Compare the recipes with the first paper's models, and check their error budgets on each road.

    python -m benchmarks.accuracy --out DIR

None of the tasks is intoxication. Each seed takes about an hour on two cores; a rerun skips finished studies.
"""

import argparse
from pathlib import Path

import pandas as pd

import sobervoice
from benchmarks.harness import create_argument_parser
from benchmarks.tasks import TASK_NAMES, build_task
from sobervoice.data.bootstrap import SpeakerBootstrap, compute_confidence_interval
from sobervoice.data.cabin.cabin import Cabin
from sobervoice.evaluation.metrics import Metrics

DEFAULT_RECIPES = "svm-clean,svm-noise-music,light,encoder"
RATE_COLUMNS = ["caught", "missed", "false_alarms", "undecided"]


def score_task(arguments: argparse.Namespace, task_name: str, seed: int) -> pd.DataFrame:
    """Run `compare` on `task_name` for each recipe that has no results yet, and return all recipes' scores."""
    task = build_task(arguments.data, task_name, seed, arguments.out)
    scores = []
    for recipe in arguments.recipes.split(","):
        output_directory = arguments.out / f"{task_name}-{seed}-{recipe}-{arguments.enrol}"
        if not (output_directory / "scores.parquet").exists():
            sobervoice.compare(
                task.manifest,
                recipe,
                output_directory,
                positive=task.positive_label,
                conditions=task.conditions,
                music=arguments.data / "music",
                seed=seed,
                enrol=arguments.enrol,
                jobs=arguments.jobs,
            )
        scores.append(pd.read_parquet(output_directory / "scores.parquet"))
    return pd.concat(scores, ignore_index=True)


def summarize_accuracy(scores: pd.DataFrame) -> pd.DataFrame:
    """Return each recipe's UAR and verdict rates, averaged over conditions, and its UAR on clean speech."""
    metrics = Metrics(scores)
    clean_uar = metrics.table.query("condition == 'clean'").set_index("recipe")["uar"]
    summary = metrics.summary.set_index("recipe")[["uar", "uar_low", "uar_high", *RATE_COLUMNS]]
    return summary.assign(clean_uar=clean_uar)


def summarize_worst_road(scores: pd.DataFrame) -> pd.DataFrame:
    """Return each recipe's highest error rates over the roads, with the lower bounds of their 95 % intervals."""
    bootstrap = SpeakerBootstrap(scores["speaker"])
    rows = []
    for recipe, recipe_scores in scores[scores["condition"].isin(Cabin.road_conditions)].groupby("recipe", sort=False):
        row = {"recipe": recipe, "undecided": 100 * (recipe_scores["verdict"] == "cannot_tell").mean()}
        for name, verdict, label in (("false_alarms", "signs", False), ("missed", "no_signs", True)):
            row[name], row[f"{name}_low"], _ = max(
                compute_confidence_interval(
                    100
                    * bootstrap.resample_mean(road["speaker"], road["verdict"] == verdict, road["positive"] == label)
                )
                for _, road in recipe_scores.groupby("condition")
            )
        rows.append(row)
    return pd.DataFrame(rows).set_index("recipe")


def main() -> None:
    """Run the studies and print both tables."""
    parser = create_argument_parser(__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--tasks", nargs="+", default=TASK_NAMES, choices=TASK_NAMES)
    parser.add_argument("--recipes", default=DEFAULT_RECIPES)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--enrol", type=int, default=0, help="clips in each test speaker's profile")
    parser.add_argument("--jobs", type=int)
    arguments = parser.parse_args()
    task_scores = [(name, score_task(arguments, name, seed)) for seed in arguments.seeds for name in arguments.tasks]
    for title, summarize_scores in (
        ("Means over the conditions and seeds", summarize_accuracy),
        ("The worst road", summarize_worst_road),
    ):
        table = pd.concat(summarize_scores(scores).assign(task=name) for name, scores in task_scores)
        print(f"\n{title}\n{table.groupby(['task', 'recipe'], sort=False).mean().round(1).to_string()}")


if __name__ == "__main__":
    main()
