"""Test every architecture. Tests use the same layer sizes, so that each architecture is traced to ONNX once."""

import numpy as np
import onnxruntime
import pytest
import torch
from sklearn.metrics import roc_auc_score
from torch import nn

from benchmarks.convnet import PlainConvnet
from sobervoice.evaluation.networks_paper import FURTHER_ROWS, ROWS
from sobervoice.features.cached_audio import CachedAudio
from sobervoice.training.networks.autoencoder import Autoencoder
from sobervoice.training.networks.disentangled_vae import DisentangledVae
from sobervoice.training.networks.examples import Examples
from sobervoice.training.networks.front_ends import LOG_MEL, LOG_MEL_AND_SPECTRAL
from sobervoice.training.networks.graph import write_graph
from sobervoice.training.networks.gru import GaussianDropout
from sobervoice.training.networks.layers import build_conv_block
from sobervoice.training.networks.learner import ARCHITECTURES
from sobervoice.training.networks.store import SignalStore
from sobervoice.training.networks.trainer import Trainer
from sobervoice.training.networks.vae import Normal, VariationalAutoencoder
from sobervoice.training.recipes import load_recipe
from tests.training.synthetic_data import CPU, build_tiny_learner, generate_waveform


@pytest.fixture(autouse=True)
def _torch_seed():
    torch.manual_seed(0)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_each_architecture_learns_to_detect_a_tone(architecture, training_set, tmp_path):
    epochs = 6 if architecture == "disentangled-vae" else 3
    learner = build_tiny_learner(architecture=architecture, augment="none", epochs=epochs)
    result = learner.fit(training_set, CPU, tmp_path)
    labels = np.arange(30) % 2 == 1
    waveforms = [generate_waveform(100 + index, label) for index, label in enumerate(labels)]
    scores = [result.model.predict(CachedAudio.from_samples(waveform))["raw"] for waveform in waveforms]
    assert roc_auc_score(labels, scores) > 0.95
    assert result.history[-1]["train_loss"] < 0.5


@pytest.mark.parametrize(
    "settings",
    [*({"architecture": name} for name in ARCHITECTURES), {"spectral": True, "pooling": "mean", "scale": "min-max"}],
    ids=str,
)
def test_a_score_is_the_same_alone_in_a_padded_batch_and_through_onnx(settings, tmp_path):
    learner, trait_size = build_tiny_learner(**settings, mixed_precision=False), 3 * ("spectral" in settings)
    front_end = LOG_MEL_AND_SPECTRAL if learner.spectral else LOG_MEL
    durations_s = (0, 0.02, 0.4, 1.025, 1.3, 5.1)
    waveforms = [generate_waveform(index, index > 1, duration_s) for index, duration_s in enumerate(durations_s)]
    signals = [front_end.compute_signal(CachedAudio.from_samples(samples)).astype(np.float16) for samples in waveforms]
    traits = np.random.default_rng(0).normal(size=(len(signals), trait_size)).astype(np.float32)

    def build_examples(rows):
        store = SignalStore.write(tmp_path / "signals", signals[rows], front_end.channel_count)
        return Examples(store, 100, None, None, traits[rows])

    network = learner.build_network(build_examples(slice(None)).store, 100, trait_size)
    with torch.no_grad():  # With the default initialization, all inputs would get nearly the same score.
        for layer in network.modules():
            if isinstance(layer, nn.Linear | nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight)
    trainer = Trainer(network, learner, torch.device("cpu"))
    batch_scores = trainer.score_examples(build_examples(slice(None)))
    single_scores = [trainer.score_examples(build_examples(slice(row, row + 1)))[0] for row in range(len(signals))]
    write_graph(network, front_end, 100, learner.pooling, trait_size, tmp_path / "network.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "network.onnx")
    onnx_scores = [
        session.run(["raw"], {"waveform": waveform[None]} | ({"traits": row[None]} if trait_size else {}))[0].item()
        for waveform, row in zip(waveforms, traits, strict=True)
    ]
    np.testing.assert_allclose(single_scores, batch_scores, atol=1e-5)
    np.testing.assert_allclose(onnx_scores, batch_scores, atol=0.01 * batch_scores.std())


def test_the_convnet_equals_the_benchmarks_reference(tmp_path):
    store = SignalStore.write(tmp_path / "signals", [np.array([[-1] * 40, [1] * 40], np.float16)], 40)
    network, reference = build_tiny_learner().build_network(store, 173, 0).eval(), PlainConvnet(8).eval()
    mel = torch.randn(3, 173, 40)
    reference(mel)  # This initializes its lazy layer.
    for source, target in zip(network.parameters(), reference.parameters(), strict=True):
        target.data.copy_(source)
    torch.testing.assert_close(network(mel, torch.zeros(3, 0))[0], reference(mel))


@pytest.mark.parametrize(("stride", "padding"), [(1, 0), (2, 1)])
def test_the_im2col_convolution_equals_conv2d(stride, padding):
    layer, mel = build_conv_block(1, 5, stride, padding)[0], torch.randn(2, 1, 21, 40)
    torch.testing.assert_close(layer.convolve_with_im2col(mel), layer(mel))


def generate_spectrograms(count):
    """Return `count` spectrograms of 48 frames, each with a constant tilt and a moving spectral peak."""
    tilts = torch.randn(count)
    peak_positions = torch.sin(torch.arange(48) / 4 + 7 * torch.rand(count, 1))
    bands = torch.linspace(-1.5, 1.5, 40)
    return tilts[:, None, None] * bands + 3 * torch.exp(-((bands - peak_positions[:, :, None]) ** 2) / 0.2)


@pytest.mark.parametrize("backbone_class", [Autoencoder, VariationalAutoencoder])
def test_autoencoders_learn_to_reconstruct(backbone_class):
    backbone = backbone_class(8, 48)
    optimizer = torch.optim.Adam(backbone.parameters(), 1e-2, fused=True)
    for _ in range(150):
        optimizer.zero_grad()
        backbone(generate_spectrograms(16))[1].backward()
        optimizer.step()
    backbone.eval().requires_grad_(False)
    mel = generate_spectrograms(32)
    assert nn.functional.mse_loss(backbone.decode(backbone.encode(mel)[0], 48), mel) < 0.1 * mel.var()


def test_the_disentangled_vae_has_a_classifier_in_place_of_its_decoder():
    backbone = DisentangledVae(8, 48)

    def list_layers_without_gradient(loss):
        backbone.zero_grad()
        loss.backward(retain_graph=True)
        return {name.split(".")[0] for name, parameter in backbone.named_parameters() if parameter.grad is None}

    embeddings, auxiliary_loss = backbone(generate_spectrograms(4))
    assert list_layers_without_gradient(auxiliary_loss) == {"classifier"}
    assert list_layers_without_gradient(embeddings.sum()) == {"prior_lstm", "dynamic_prior"}


def test_the_papers_lstm_row_is_its_bidirectional_gru_and_the_bi_lstm_has_a_row(tmp_path):
    store = SignalStore.write(tmp_path / "signals", [np.zeros((2, 40), np.float16)], 40)

    def list_recurrent_layers(recipe_name):
        layers = load_recipe(recipe_name).build_learner().build_network(store, 100, 0).modules()
        return [(type(layer), layer.bidirectional) for layer in layers if isinstance(layer, nn.RNNBase)]

    (recipe_name,) = (name for name, row in ROWS.items() if row.published_uar == 58.12)
    assert list_recurrent_layers(recipe_name) == [(nn.GRU, True)] * 2
    assert [(nn.LSTM, True)] in map(list_recurrent_layers, FURTHER_ROWS)


def test_the_kl_divergence_equals_pytorchs():
    posterior, prior = (Normal(*torch.randn(2, 5)) for _ in range(2))

    def compute_expected(*normals):
        distributions = [torch.distributions.Normal(normal.mean, (normal.log_variance / 2).exp()) for normal in normals]
        return torch.distributions.kl_divergence(*distributions).sum()

    torch.testing.assert_close(posterior.compute_kl_divergence(prior), compute_expected(posterior, prior))
    torch.testing.assert_close(
        posterior.compute_kl_divergence(), compute_expected(posterior, Normal(*torch.zeros(2, 5)))
    )


def test_gaussian_dropout_has_the_moments_of_bernoulli_dropout():
    ones = torch.ones(100_000)
    torch.testing.assert_close(
        torch.var_mean(GaussianDropout(0.4)(ones)), torch.var_mean(nn.Dropout(0.4)(ones)), atol=0.02, rtol=0
    )
    assert GaussianDropout(0.4).eval()(ones) is ones
