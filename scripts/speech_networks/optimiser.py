"""The optimiser of the speech networks."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


class Optimiser:
    """Muon for the hidden weight matrices and Adam for the rest, with a warm-up and a linear decay."""

    def __init__(self, networks: Sequence[nn.Module], step_count: int, learning_rate: float) -> None:
        """Schedule `step_count` updates of `networks`, with a peak of `learning_rate`."""
        self._networks = nn.ModuleList(networks)
        self._learning_rates = (
            learning_rate * min((step + 1) / 50, 1, 1.6 * (1 - step / step_count)) for step in range(step_count)
        )
        parameters = dict(self._networks.named_parameters())
        self._momenta = {
            parameter: torch.zeros_like(parameter)
            for name, parameter in parameters.items()
            if _is_hidden_weight(name, parameter)
        }
        self._adam = torch.optim.Adam(
            [parameter for parameter in parameters.values() if parameter not in self._momenta], betas=(0.9, 0.98)
        )

    def step(self, loss: Tensor) -> None:
        """Backpropagate `loss`, clip each network's gradient, and update the parameters."""
        self._networks.zero_grad()
        loss.backward()
        for network in self._networks:
            nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        learning_rate = next(self._learning_rates)
        self._adam.param_groups[0]["lr"] = learning_rate / 4
        self._adam.step()
        self._apply_muon_update(learning_rate)

    @torch.no_grad()
    def _apply_muon_update(self, learning_rate: float) -> None:
        """Apply orthogonalized momentum. `torch.optim.Muon` computes in bfloat16, which most CPUs emulate slowly."""
        for weight, momentum in self._momenta.items():
            update = weight.grad.lerp(momentum.lerp_(weight.grad, 0.07), 0.93)
            update /= update.norm() + 1e-9
            for _ in range(5):
                gram = update @ update.T
                update = 3.4445 * update + (2.0315 * gram @ gram - 4.775 * gram) @ update
            weight.mul_(1 - 0.05 * learning_rate).sub_(learning_rate * update)


def _is_hidden_weight(name: str, parameter: Tensor) -> bool:
    return parameter.ndim == 2 and len(parameter) > 3 and "comb" not in name and "head" not in name
