"""A multilayer perceptron whose only input is time, with forward-mode time derivatives."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor

from ...model import jets

# The first layer's units activate over about 1 / this of the duration, at uniformly distributed
# times. Checkpoints store that layer's parameters divided by this value.
_INPUT_SCALE = 12.0


class Perceptron(torch.nn.Module):
    """Its activation is SiLU, which has the second derivative that second-order dynamics needs.

    Consecutive layers of equal size have skip connections. The outputs are initially zero. The
    parameters' names are part of the checkpoint format.
    """

    def __init__(
        self, layer_sizes: Sequence[int], output_count: int, generator: torch.Generator
    ) -> None:
        super().__init__()
        slopes = _INPUT_SCALE * torch.randn(layer_sizes[0], generator=generator)
        activation_times = torch.rand(layer_sizes[0], generator=generator)
        self.slopes = torch.nn.Parameter(slopes / _INPUT_SCALE)
        self.offsets = torch.nn.Parameter(-slopes * (activation_times - 0.5) / _INPUT_SCALE)
        self.weights, self.biases = torch.nn.ParameterList(), torch.nn.ParameterList()
        for fan_in, fan_out in pairwise([*layer_sizes, output_count]):
            self.weights.append(torch.randn(fan_in, fan_out, generator=generator) / fan_in**0.5)
            self.biases.append(torch.zeros(fan_out))
        self.weights[-1].data.zero_()
        self.float()

    def forward(self, s: Tensor, derivative_count: int) -> Tensor:
        """The outputs and their derivatives by `s`, (1 + derivative_count, times, outputs)."""
        slopes = (_INPUT_SCALE * self.slopes).expand(len(s), -1)
        input_jet = [slopes * (s[:, None] - 0.5) + _INPUT_SCALE * self.offsets, slopes, 0 * slopes]
        hidden = _apply_silu(input_jet[: 1 + derivative_count]) / 2
        for weight, bias in list(zip(self.weights, self.biases, strict=True))[:-1]:
            value, *derivatives = hidden @ weight
            output = _apply_silu([value + bias, *derivatives])
            has_skip = output.shape == hidden.shape
            hidden = torch.add(hidden, output, alpha=0.5) if has_skip else output
        value, *derivatives = hidden @ self.weights[-1] / len(self.weights[-1]) ** 0.5
        return torch.stack([value + self.biases[-1], *derivatives])


def _apply_silu(jet: list[Tensor]) -> Tensor:
    x = jet[0]
    sigmoid = x.sigmoid()
    value, sigmoid_slope = x * sigmoid, sigmoid * (1 - sigmoid)
    curvature = sigmoid_slope * (2 + x - 2 * value) if len(jet) > 2 else None
    slope = torch.addcmul(sigmoid, x, sigmoid_slope)
    return torch.stack(jets.apply_chain_rule(jet, value, slope, curvature))
