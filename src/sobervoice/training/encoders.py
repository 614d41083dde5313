"""Pretrained speech encoders as PyTorch modules that take an unpadded waveform."""

from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError
from torch import Tensor, nn

from sobervoice.errors import SobervoiceError
from sobervoice.features.checkpoint import Checkpoint
from sobervoice.features.whisper import HOP_SAMPLES, build_fourier_basis, build_mel_filters, require_weights
from sobervoice.io.downloads import has_corrupt_hub_files, limit_hub_timeouts

_WAV2VEC2_FAMILY = ("wav2vec2", "hubert", "wavlm", "data2vec-audio", "unispeech", "unispeech-sat")
# Maps the tensor names of an encoder-only checkpoint to those of the full model.
_WHISPER_KEY_MAPPING = {r"^(conv\d|embed_positions|layers|layer_norm)\.": r"encoder.\1."}
_UNUSED_TENSOR_PREFIXES = ("decoder.", "masked_spec_embed")


class SpeechEncoder(nn.Module):
    """A module that maps (batch, samples), 25 ms to 30 s long, to one (batch, frames, width) tensor per layer."""

    width: int


class _Whisper(SpeechEncoder):
    """The trainable equivalent of the ONNX graph that `features.whisper` builds."""

    fourier: Tensor
    mel: Tensor

    def __init__(self, model: Any, layer_count: int | None) -> None:
        super().__init__()
        encoder = model.get_encoder()
        self.width = model.config.d_model
        self.conv1, self.conv2, self.positions = encoder.conv1, encoder.conv2, encoder.embed_positions
        self.layers = encoder.layers[:layer_count]
        self.register_buffer("fourier", torch.from_numpy(build_fourier_basis()).flatten(0, 1)[:, None].float())
        self.register_buffer("mel", torch.from_numpy(build_mel_filters(model.config.num_mel_bins)).repeat(1, 2).float())

    def forward(self, waveform: Tensor) -> list[Tensor]:
        with torch.autocast(waveform.device.type, enabled=False):
            spectrum = nn.functional.conv1d(waveform[:, None].float(), self.fourier, stride=HOP_SAMPLES)
            log_mel = (self.mel @ (spectrum * spectrum)).clamp(min=1e-10).log10()
            log_mel = (torch.maximum(log_mel, log_mel.amax((1, 2), keepdim=True) - 8) + 4) / 4
        hidden = nn.functional.gelu(self.conv2(nn.functional.gelu(self.conv1(log_mel)))).transpose(1, 2)
        hidden = hidden + self.positions(torch.arange(hidden.shape[1], device=hidden.device))
        outputs = []
        for layer in self.layers:
            hidden = layer(hidden, None)
            outputs.append(hidden)
        return outputs


class _Wav2Vec2(SpeechEncoder):
    def __init__(self, model: Any, layer_count: int | None) -> None:
        super().__init__()
        self.width = model.config.hidden_size
        model.encoder.layers = model.encoder.layers[:layer_count]
        model.config.layerdrop = 0.0  # Every layer's output is pooled, so none may be skipped.
        model.config.apply_spec_augment = False
        self.model = model

    def forward(self, waveform: Tensor) -> list[Tensor]:
        centred = waveform - waveform.mean(1, keepdim=True)
        normalized = centred / (centred.square().mean(1, keepdim=True) + 1e-7).sqrt()
        return list(self.model(normalized, output_hidden_states=True).hidden_states[1:])


def load_encoder(model_name: str | Path, layer_count: int | None = None) -> SpeechEncoder:
    """Return the first `layer_count` layers of `model_name`, a Hugging Face id or a directory, in evaluation mode."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    checkpoint = Checkpoint.from_name(str(model_name))
    options: dict[str, Any] = {"revision": checkpoint.revision or "main", "trust_remote_code": False}
    if checkpoint.revision:  # The model is on the Hugging Face Hub.
        limit_hub_timeouts()
        options["force_download"] = has_corrupt_hub_files(checkpoint.name, checkpoint.revision)
    try:
        config = transformers.AutoConfig.from_pretrained(checkpoint.name, **options)
        if config.model_type not in ("whisper", *_WAV2VEC2_FAMILY):
            raise SobervoiceError(
                f"{model_name} is a {config.model_type} model; give Whisper or one of the wav2vec2 family."
            )
        if is_whisper := config.model_type == "whisper":
            options["key_mapping"] = _WHISPER_KEY_MAPPING
        model, loading_info = transformers.AutoModel.from_pretrained(
            checkpoint.name, config=config, dtype=torch.float32, output_loading_info=True, **options
        )
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        raise SobervoiceError(
            f"Cannot load the encoder {model_name}: check its name and the network, or give a directory "
            "with its config.json and complete, matching weights."
        ) from error
    # transformers initializes missing tensors randomly, and does not raise.
    missing_keys = [key for key in loading_info["missing_keys"] if not key.startswith(_UNUSED_TENSOR_PREFIXES)]
    require_weights(checkpoint.name, sorted(missing_keys))
    return (_Whisper if is_whisper else _Wav2Vec2)(model, layer_count).eval()
