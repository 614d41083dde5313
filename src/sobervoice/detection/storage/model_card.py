"""The model card that every saved detector carries."""

import re

from sobervoice.detection.backends.bac import BAC_INTERVAL_COVERAGE
from sobervoice.detection.backends.trained import DetectorMetadata


def render_model_card(metadata: DetectorMetadata) -> str:
    """Return the model card for `metadata` as Markdown."""
    provenance, calibration, definition = metadata.trained_on, metadata.calibration, metadata.definition
    limits = [
        "It is no breath test, legal evidence or interlock. `no_signs` never means sober or fit to drive.",
        "Its figures hold for speakers, languages and microphones like those of its corpus. Added noise does "
        "not reproduce the way that people raise their voices in a car.",
        "Where the state is rare, most alarms are false.",
        *([] if definition.is_alcohol else ["It was not trained on intoxication, and says nothing of alcohol."]),
        *(
            [f"Its BAC interval was fitted to cover {BAC_INTERVAL_COVERAGE:.0%}; only a test shows how much it does."]
            if metadata.bac
            else []
        ),
        *map(_escape_markdown, metadata.notes),
    ]
    lines = [
        f"# Detector of the state '{_escape_markdown(definition.state)}'",
        f"\n{_escape_markdown(str(definition))}",
        "\n## Data\n",
        f"- Corpus: {_escape_markdown(provenance.corpus)}; "
        f"trained on {provenance.utterances} utterances ({provenance.positives} positive) "
        f"from {len(provenance.speakers)} speakers. The corpus's licence may bind this detector too.",
        f"- Recipe: {_escape_markdown(provenance.recipe)}, seed {provenance.seed}.",
        f"- Conditions: {', '.join(provenance.conditions)}.",
        "\n## Figures\n",
        f"`signs` has a false-alarm budget of {100 * calibration.false_alarms:g} % and `no_signs` a miss budget of "
        f"{100 * calibration.misses:g} %. Their thresholds depend on the amount of speech, the noise and the profile.",
        "\nThese figures are for single segments of the held-out speakers that also set the thresholds, in the "
        "conditions above. For an independent test, run `sobervoice evaluate`.\n",
        "| Figure | Percent |\n|---|---|",
        *(
            f"| {name.replace('_', ' ').replace('uar', 'UAR')} | {value:.1f} |"
            for name, value in metadata.held_out_percent.items()
        ),
        "\n## Limits\n",
        *(f"- {limit}" for limit in limits),
    ]
    return "\n".join(lines) + "\n"


def _escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>&|#])", r"\\\1", " ".join(text.split()))
