import shutil
import subprocess
import sys

import numpy as np
import pytest
import soundfile
import soxr
import torch
import transformers
from safetensors.numpy import load_file, save_file

import sobervoice
from sobervoice.errors import SobervoiceError
from sobervoice.features.encoder import load_pretrained_encoder
from sobervoice.training.encoder_graph import export_encoder
from sobervoice.training.encoders import load_encoder


def test_the_encoder_matches_transformers_whisper_on_30_s(tiny_whisper, voice01):
    audio = np.resize(sobervoice.load_audio(voice01[1][0]), 30 * 16_000)
    reference = transformers.WhisperModel.from_pretrained(tiny_whisper).encoder
    mel = transformers.WhisperFeatureExtractor()(audio, sampling_rate=16_000, return_tensors="pt").input_features
    centred = np.pad(audio, (200, 40), "reflect")  # The reference centres its frames.
    with torch.no_grad():
        actual = reference.layer_norm(load_encoder(tiny_whisper)(torch.from_numpy(centred)[None])[-1])
        torch.testing.assert_close(actual, reference(mel).last_hidden_state, atol=2e-3, rtol=0)


def save_tiny_model(family, directory):
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 3, "num_attention_heads": 2}
    # The usual hop of 320 samples in two layers instead of seven, which are slow to export.
    convolutions = {"conv_dim": [16, 16], "conv_kernel": [40, 19], "conv_stride": [20, 16]}
    config = transformers.AutoConfig.for_model(family, **sizes, **convolutions)
    transformers.AutoModel.from_config(config).save_pretrained(directory)
    return directory


@pytest.mark.parametrize(("family", "layer_count"), [("whisper", 4), ("wav2vec2", 2), ("hubert", 2), ("wavlm", 2)])
def test_the_graph_pools_the_layers_at_any_length(family, layer_count, tiny_whisper, voice01, tmp_path):
    directory = tiny_whisper if family == "whisper" else save_tiny_model(family, tmp_path)
    graph = load_pretrained_encoder(str(directory), layer_count, export_encoder).graph
    assert b"site-packages" not in graph.content
    encoder, speech = load_encoder(directory, layer_count), sobervoice.load_audio(voice01[1][0])[8000:]
    for length_s, chunk_count in ((0.5, 1), (3, 1), (16.5, 3)):
        audio = np.resize(speech, int(length_s * 16_000))
        with torch.no_grad():
            hidden = torch.stack(encoder(torch.from_numpy(audio).reshape(chunk_count, -1))).flatten(1, 2)
        frames = torch.nn.functional.layer_norm(hidden, hidden.shape[-1:]).numpy()
        expected = np.stack([frames.mean(axis=1), frames.std(axis=1)], axis=1)
        np.testing.assert_allclose(graph.session.run(None, {"waveform": audio[None]})[0], expected, atol=0.05)


def test_unsupported_models_and_empty_directories_are_rejected(tmp_path):
    with pytest.raises(SobervoiceError, match="Cannot load the encoder"):
        load_encoder(tmp_path)
    transformers.BertConfig().save_pretrained(tmp_path)
    with pytest.raises(SobervoiceError, match="is a bert model"):
        load_encoder(tmp_path)


def test_a_saved_encoder_detector_needs_neither_pytorch_nor_the_cache(
    encoder_directory, voice01, tmp_path, monkeypatch
):
    monkeypatch.setenv("SOBERVOICE_CACHE", str(tmp_path))
    script = (
        "import sys; sys.modules['torch'] = sys.modules['transformers'] = None; import sobervoice;"
        "print(sobervoice.Detector.load(sys.argv[1]).detect(sys.argv[2]).score)"
    )
    stdout = subprocess.check_output([sys.executable, "-c", script, encoder_directory, voice01[3][0]])
    detector = sobervoice.Detector.load(encoder_directory)
    assert float(stdout) == detector.detect(voice01[3][0]).score
    soundfile.write(
        tmp_path / "quiet.wav", soxr.resample(sobervoice.load_audio(voice01[3][0]) / 10, 16e3, 44.1e3), 44_100
    )
    assert detector.detect(tmp_path / "quiet.wav").score == pytest.approx(float(stdout), abs=0.25)


def compute_pooled_layers(directory, audio):
    return load_pretrained_encoder(str(directory), export=export_encoder).graph.session.run(
        None, {"waveform": audio[None]}
    )[0]


@pytest.mark.parametrize("saved_as", ["encoder alone", "with a head", "bfloat16", "in shards"])
def test_whisper_is_the_same_however_it_was_saved(saved_as, tiny_whisper, voice01, tmp_path):
    model = transformers.WhisperModel.from_pretrained(tiny_whisper)
    if saved_as == "encoder alone":
        model.encoder.save_pretrained(tmp_path)
    elif saved_as == "with a head":
        transformers.WhisperForConditionalGeneration.from_pretrained(tiny_whisper).save_pretrained(tmp_path)
    elif saved_as == "bfloat16":
        model.bfloat16().save_pretrained(tmp_path)
    else:
        model.save_pretrained(tmp_path, max_shard_size="1MB")
    audio = sobervoice.load_audio(voice01[1][0])
    np.testing.assert_allclose(
        compute_pooled_layers(tmp_path, audio), compute_pooled_layers(tiny_whisper, audio), atol=0.05
    )
    torch.testing.assert_close(
        load_encoder(tmp_path).state_dict(), load_encoder(tiny_whisper).state_dict(), atol=0.01, rtol=0
    )


@pytest.mark.parametrize("family", ["whisper", "wav2vec2"])
def test_missing_or_truncated_weights_are_rejected(family, tiny_whisper, tmp_path):
    directory = tmp_path / "model"
    shutil.copytree(tiny_whisper, directory) if family == "whisper" else save_tiny_model(family, directory)
    weights_path = directory / "model.safetensors"
    save_file({name: value for name, value in load_file(weights_path).items() if "layers.1." not in name}, weights_path)
    loaders = (load_encoder, lambda directory: load_pretrained_encoder(str(directory), export=export_encoder))
    for load in loaders:
        with pytest.raises(SobervoiceError, match=r"lacks \d+ of its weights, such as .*layers\.1\."):
            load(directory)
    weights_path.write_bytes(weights_path.read_bytes()[:-5000])
    for load in loaders:
        with pytest.raises(SobervoiceError, match=r"truncated|whole weights"):
            load(directory)


def test_a_whisper_graph_is_built_without_pytorch(tiny_whisper, tmp_path, monkeypatch):
    monkeypatch.setenv("SOBERVOICE_MODELS", str(tmp_path))
    script = (
        "import sys; sys.modules['torch'] = sys.modules['transformers'] = sys.modules['huggingface_hub'] = None;"
        "from sobervoice.training.encoder_graph import export_encoder;"
        "from sobervoice.features.encoder import load_pretrained_encoder;"
        "print(len(load_pretrained_encoder(sys.argv[1], export=export_encoder).names))"
    )
    assert int(subprocess.check_output([sys.executable, "-c", script, tiny_whisper])) == 2 * 2 * 32
