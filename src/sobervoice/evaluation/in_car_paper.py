"""The results stated in the text of the in-car paper. They were measured on ALC's test set, and apply only to it.

Zhang, Weninger and Schuller, "Towards Automatic Intoxication Detection from Speech in Real-Life Acoustic
Environments", 2012. Values that appear only in its plots are omitted.
"""

from sobervoice.evaluation.metrics import MEAN_CONDITION

CITATION = "Zhang, Weninger and Schuller (2012)"

# The recipe that reproduces each of the paper's models.
BASELINE, MODEL_A, MODEL_B = "svm-clean", "svm-noise", "svm-noise-music"
MODEL_NAMES = {BASELINE: "Clean training", MODEL_A: "Model A", MODEL_B: "Model B"}
VOTING_RECIPES = (MODEL_A, MODEL_B)
VOTING_CONDITION = "cobble+music10"

# Table 1: speakers, utterances at or under 0.5 per mille, and utterances over it.
PARTITION_COUNTS = {"train": (60, 3750, 1650), "dev": (44, 2790, 1170), "test": (50, 1620, 1380)}

# Section 3.3; the mean is over all 16 conditions.
UAR = {
    BASELINE: {"clean": 66.2, "city": 50.0, "highway": 50.0, "cobble": 50.0, MEAN_CONDITION: 52.0},
    MODEL_A: {
        "clean": 63.7,
        "city": 63.5,
        "highway": 61.2,
        "cobble": 60.5,
        "city+music5": 53.4,
        "highway+music5": 51.9,
        "cobble+music5": 52.2,
        MEAN_CONDITION: 59.9,
    },
    MODEL_B: {
        "clean": 60.8,
        "city+music5": 56.1,
        "highway+music5": 57.8,
        "cobble+music5": 57.6,
        MEAN_CONDITION: 59.4,
    },
}

# Section 3.4, in VOTING_CONDITION.
GAIN_FROM_THREE_VOTES = {MODEL_A: 2.5, MODEL_B: 1.7}
BEST_VOTE = {MODEL_A: (25, 66.2)}  # The number of votes, and the mean UAR.
