"""Train the speech networks and overwrite both shipped graphs.

Usage: python -m scripts.speech_networks DATA CHECKPOINTS

This takes about 40 minutes on one core. A stage with a checkpoint in the directory CHECKPOINTS is not trained again.
Stored detectors and profiles depend on the graphs' outputs, so raise the versions in `audio/segmenter.py` and
`audio/analysis.py` whenever the weights change.
"""

import argparse
from pathlib import Path

import torch
from rich.progress import track
from safetensors.torch import load_model, save_model
from torch import nn

import sobervoice
from scripts.speech_networks import tempo_training
from scripts.speech_networks.graphs import write_graphs
from scripts.speech_networks.networks import AnalysisNetwork, TempoNetwork, VoiceActivityNetwork
from scripts.speech_networks.scenes import SceneGenerator
from scripts.speech_networks.training import STAGES, train_stage


def main() -> None:
    """Run or load each training stage, then export the graphs."""
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("checkpoints", type=Path)
    arguments = parser.parse_args()
    arguments.checkpoints.mkdir(exist_ok=True)

    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(0)
    scenes, activity, analysis, tempo = (
        SceneGenerator(arguments.data, seed=0),
        VoiceActivityNetwork(),
        AnalysisNetwork(),
        TempoNetwork(),
    )
    jointly_trained = nn.ModuleList([activity, analysis])
    stages = [(jointly_trained, train_stage(scenes, activity, analysis, stage), stage.step_count) for stage in STAGES]
    stages.append((tempo, tempo_training.train_tempo(scenes, analysis, tempo), tempo_training.STEP_COUNT))
    for number, (networks, steps, step_count) in enumerate(stages, 1):
        if (checkpoint := arguments.checkpoints / f"stage{number}.safetensors").exists():
            load_model(networks, checkpoint)
        else:
            *_, losses = track(steps, f"Stage {number}", total=step_count)
            print(losses)
            save_model(networks, checkpoint)
    write_graphs(activity, analysis, tempo, Path(sobervoice.__file__).parent)


if __name__ == "__main__":
    main()
