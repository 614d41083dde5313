"""Check what the `train` command prints in a process of its own, including at interpreter exit."""

import os
import subprocess
import sys

import pandas as pd

RECIPE = """
[model]
kind = "network"
architecture = "lstm"
width = 4
epochs = 1
max_batches = 1
window_s = 1
"""


def test_training_a_network_prints_no_warning_and_no_leak_report(demo_corpus, tmp_path):
    speakers = sorted({utterance.speaker for utterance in demo_corpus.utterances})[:3]
    utterances = {
        (utterance.speaker, utterance.positive): utterance
        for utterance in demo_corpus.utterances
        if utterance.speaker in speakers
    }
    rows = [(utterance.path, *key) for key, utterance in utterances.items()]
    pd.DataFrame(rows, columns=["path", "speaker", "label"]).to_csv(tmp_path / "corpus.csv", index=False)
    (tmp_path / "tiny.toml").write_text(RECIPE)
    arguments = ["train", "corpus.csv", "--positive", "True", "--recipe", "tiny.toml", "--jobs", "1", "--out", "out"]

    result = subprocess.run(
        [sys.executable, "-m", "sobervoice", *arguments],
        cwd=tmp_path,
        env=os.environ | {"PYTHONWARNINGS": "error"},
        capture_output=True,
        text=True,
        check=False,
    )

    assert (result.returncode, result.stderr) == (0, "")
    assert (tmp_path / "out" / "network.onnx").is_file()
