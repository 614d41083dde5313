"""Print the check-in's error rates and speed: `python -m benchmarks.check_in`. None of this speech is intoxicated."""

from threadpoolctl import threadpool_limits

from benchmarks.check_in.adaptation import evaluate_adaptation
from benchmarks.check_in.channels import evaluate_channels
from benchmarks.check_in.daily import evaluate_impostors, evaluate_replays, evaluate_verdicts
from benchmarks.check_in.emotions import evaluate_rejections, evaluate_timing
from benchmarks.check_in.results import Sample
from benchmarks.check_in.speed import evaluate_speed
from benchmarks.harness import create_argument_parser

EVALUATIONS = {
    "verdicts": evaluate_verdicts,
    "impostors": evaluate_impostors,
    "timing": evaluate_timing,
    "emotions": evaluate_rejections,
    "replays": evaluate_replays,
    "channels": evaluate_channels,
    "speed": evaluate_speed,
    "adaptation": evaluate_adaptation,
}


def main() -> None:
    """Run the evaluations that --rows names, and print one table."""
    parser = create_argument_parser(__doc__)
    parser.add_argument("--rows", nargs="+", choices=EVALUATIONS, default=list(EVALUATIONS), help="default: all")
    parser.add_argument("--speakers", type=int, metavar="N", help="use at most N speakers of each corpus")
    parser.add_argument("--training", action="store_true", help="use the training speakers of digits and everyday")
    arguments = parser.parse_args()
    sample = Sample(arguments.data.resolve(), held_out=not arguments.training, max_speaker_count=arguments.speakers)
    print("| Metric | Result | Requirement |\n|---|---|---|")
    with threadpool_limits(1):
        for name in arguments.rows:
            for result in EVALUATIONS[name](sample):
                print(f"| {' | '.join(result)} |", flush=True)


if __name__ == "__main__":
    main()
