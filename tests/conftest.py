"""Fixtures for the whole suite. Trained detectors and the feature cache are shared between xdist workers."""

import os
from pathlib import Path

import numba
import pytest
from filelock import FileLock
from hypothesis import settings

import sobervoice
from sobervoice.training.recipes import load_recipe
from sobervoice.workflows.demo import CORPUS, STATE

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


def pytest_configure(config):
    # Two workers that write to one Numba cache at the same time corrupt librosa's compiled ufuncs.
    cache_directory = config.rootpath / ".pytest_cache" / "numba" / os.environ.get("PYTEST_XDIST_WORKER", "main")
    os.environ["NUMBA_CACHE_DIR"] = numba.config.CACHE_DIR = str(cache_directory)


@pytest.fixture(scope="session")
def run_directory(tmp_path_factory):
    """A temporary directory that all workers of this test run share."""
    worker_directory = tmp_path_factory.getbasetemp()
    return worker_directory.parent if "PYTEST_XDIST_WORKER" in os.environ else worker_directory


@pytest.fixture(scope="session")
def build_once(run_directory):
    """A function that calls `build(path)` in only one worker, and returns that path in all of them."""

    def build_artifact(name, build):
        path, completion_marker = run_directory / name, run_directory / f"{name}.complete"
        with FileLock(run_directory / f"{name}.lock"):
            if not completion_marker.exists():
                build(path)
                completion_marker.touch()
        return path

    return build_artifact


@pytest.fixture(scope="session", autouse=True)
def _private_cache(run_directory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SOBERVOICE_CACHE", str(run_directory / "shared-cache"))
        yield


@pytest.fixture(scope="session")
def shared_data():
    data_directory = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not data_directory.is_dir():
        pytest.skip("needs the real recordings in ../shared/data")
    return data_directory


@pytest.fixture(scope="session")
def demo_corpus():
    return sobervoice.read_corpus(CORPUS, positive=STATE)


@pytest.fixture(scope="session")
def light_directory(demo_corpus, build_once):
    """The directory of a `light` detector that is trained on the demo corpus. Tests must not change it."""
    return build_once("light-detector", lambda path: sobervoice.train(demo_corpus, path, jobs=1))


@pytest.fixture(scope="session")
def light(light_directory):
    return sobervoice.Detector.load(light_directory)


@pytest.fixture(scope="session")
def voice01():
    """The paths of a test speaker's clips, by day: days 1 and 2 are ordinary, and day 3 is slower and higher."""
    return {day: sorted((CORPUS.parent / "voice01").glob(f"day{day}-*")) for day in (1, 2, 3)}


@pytest.fixture(scope="session")
def tiny_whisper(build_once):
    """The directory of a Whisper model with random weights."""

    def save_model(path):
        import torch
        import transformers

        torch.manual_seed(0)
        sizes = {
            "encoder_attention_heads": 2,
            "decoder_attention_heads": 2,
            "encoder_ffn_dim": 64,
            "decoder_ffn_dim": 8,
        }
        config = transformers.WhisperConfig(d_model=32, encoder_layers=2, decoder_layers=1, init_std=0.1, **sizes)
        transformers.WhisperModel(config).save_pretrained(path)

    return build_once("tiny-whisper", save_model)


@pytest.fixture(scope="session")
def encoder_directory(demo_corpus, tiny_whisper, build_once):
    """The directory of an `encoder` detector on `tiny_whisper`. Tests must not change it."""
    recipe = load_recipe("encoder").with_model(encoder=str(tiny_whisper))
    return build_once("encoder-detector", lambda path: sobervoice.train(demo_corpus, path, recipe=recipe, jobs=1))
