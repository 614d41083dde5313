"""Run a network's optimization steps and its scoring on one device."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from sobervoice.audio.samples import Floats
from sobervoice.training.networks.device import has_bfloat16
from sobervoice.training.networks.examples import Batch, Examples
from sobervoice.training.networks.network import Network
from sobervoice.training.networks.settings import LoopSettings
from sobervoice.training.networks.windows import list_sliding_windows, pool_window_scores

_MAX_GRADIENT_NORM = 5.0
_WARMUP_STEP_COUNT = 3  # The optimizer and cuDNN initialize themselves in these steps, before graph capture.


class Trainer:
    """A `network` on `device`, with its Adam optimizer."""

    def __init__(self, network: Network, settings: LoopSettings, device: torch.device) -> None:
        self.network = network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._settings, self._device = settings, device
        self._uses_bfloat16 = settings.mixed_precision and has_bfloat16(device)
        self._uses_cuda_graph = device.type == "cuda" and network.supports_cuda_graph
        groups = network.get_parameter_groups(settings.learning_rate)
        self._initial_learning_rates = [learning_rate for _, learning_rate in groups]
        # The learning rates are tensors, so that a captured step reads their current values.
        self._optimizer = torch.optim.Adam(
            [{"params": list(parameters), "lr": torch.tensor(rate, device=device)} for parameters, rate in groups],
            fused=True,
            capturable=self._uses_cuda_graph,
        )
        self._loss_sums = torch.zeros(2, device=device)
        self._step_count = 0
        self._captured_step: tuple[torch.cuda.CUDAGraph, list[Tensor]] | None = None

    def train_epoch(self, batches: Iterable[Batch], epoch: int) -> tuple[float, float]:
        """Train on the `batches` of the 0-based `epoch`, and return the mean classification and auxiliary losses."""
        for group, learning_rate in zip(self._optimizer.param_groups, self._initial_learning_rates, strict=True):
            group["lr"].fill_(learning_rate * self._settings.decay**epoch)
        self.network.train()
        self._loss_sums.zero_()
        initial_step_count = self._step_count
        for batch in batches:
            tensors = self._copy_to_device(*batch)
            if self._uses_cuda_graph and self._step_count >= _WARMUP_STEP_COUNT:
                self._replay_step(tensors)
            elif epoch == 0 and self._step_count == 0:
                with _reset_batch_norm_statistics(self.network):
                    self._run_step(*tensors)
            else:
                self._run_step(*tensors)
            self._step_count += 1
        classification_loss, auxiliary_loss = (self._loss_sums / (self._step_count - initial_step_count)).tolist()
        return classification_loss, auxiliary_loss

    @torch.no_grad()
    def score_examples(self, examples: Examples) -> Floats:
        """Return the pooled logit of each clip in `examples`, including its base logit."""
        self.network.eval()
        clip_indices, starts = list_sliding_windows(examples.store.lengths, examples.window_steps)
        window_count = len(clip_indices)
        batch_size = self._settings.compute_batch_size(window_count)
        # The last batch is padded, because the backends plan their kernels again for every new shape.
        batches = np.resize(np.arange(window_count), (math.ceil(window_count / batch_size), batch_size))
        logits = torch.empty(batches.shape, device=self._device)  # One small tensor per batch would fragment the heap.
        for batch_index, batch in enumerate(batches):
            windows = examples.store.read_windows(clip_indices[batch], starts[batch], examples.window_steps)
            inputs = self._copy_to_device(windows, examples.traits[clip_indices[batch]])
            with self._create_autocast():
                logits[batch_index] = self.network(*inputs)[0]
        window_logits = examples.get_base_logits(clip_indices) + logits.flatten()[:window_count].cpu().numpy()
        return pool_window_scores(window_logits, clip_indices, self._settings.pooling)

    def get_optimizer_state(self) -> dict[str, Tensor]:
        """Return the optimizer's tensors, under keys of the form `PARAMETER_INDEX/NAME`."""
        state = self._optimizer.state_dict()["state"]
        return {f"{index}/{name}": value for index in state for name, value in state[index].items()}

    def load_optimizer_state(self, tensors: Mapping[str, Tensor]) -> None:
        """Restore the `tensors` that `get_optimizer_state` returned."""
        parameters = [parameter for group in self._optimizer.param_groups for parameter in group["params"]]
        for key, value in tensors.items():
            index, name = key.split("/")
            parameter = parameters[int(index)]
            # The fused optimizer needs each moment in the memory layout of its parameter.
            restored = value.to(self._device) if name == "step" else torch.empty_like(parameter).copy_(value)
            self._optimizer.state[parameter][name] = restored

    def _create_autocast(self) -> torch.autocast:
        return torch.autocast(self._device.type, torch.bfloat16, enabled=self._uses_bfloat16, cache_enabled=False)

    def _copy_to_device(self, *arrays: NDArray[Any]) -> list[Tensor]:
        tensors = [torch.from_numpy(array) for array in arrays]
        if self._device.type == "cpu":
            return tensors
        return [tensor.pin_memory().to(self._device, non_blocking=True) for tensor in tensors]

    def _run_step(
        self,
        windows: Tensor,
        traits: Tensor,
        augment_mask: Tensor,
        labels: Tensor,
        weights: Tensor,
        base_logits: Tensor,
    ) -> None:
        self._optimizer.zero_grad()
        with self._create_autocast():
            logits, auxiliary_loss = self.network(windows, traits, augment_mask)
        classification_loss = nn.functional.binary_cross_entropy_with_logits(base_logits + logits, labels, weights)
        losses = torch.stack([classification_loss, auxiliary_loss])
        losses.sum().backward()
        nn.utils.clip_grad_norm_(self.network.parameters(), _MAX_GRADIENT_NORM)
        self._optimizer.step()
        self._loss_sums += losses.detach()

    def _replay_step(self, batch: Sequence[Tensor]) -> None:
        """Run a step as a CUDA graph; for these small networks, launching the kernels takes longer than they run."""
        if self._captured_step is None:
            graph, static_inputs = self._captured_step = torch.cuda.CUDAGraph(), [tensor.clone() for tensor in batch]
            self._optimizer.zero_grad()
            with torch.cuda.graph(graph):
                self._run_step(*static_inputs)
        graph, static_inputs = self._captured_step
        for static_input, tensor in zip(static_inputs, batch, strict=True):
            static_input.copy_(tensor)
        graph.replay()


@contextmanager
def _reset_batch_norm_statistics(network: Network) -> Iterator[None]:
    """Let one batch overwrite the running statistics, whose initial variance of 1 would take 60 steps to decay."""
    momenta = {layer: layer.momentum for layer in network.modules() if isinstance(layer, nn.BatchNorm2d)}
    for layer in momenta:
        layer.momentum = 1.0
    yield
    for layer, momentum in momenta.items():
        layer.momentum = momentum
