"""PDS-Net in PyTorch, with qoscast's default settings.

As in qoscast, the priors on the hidden layers are computed only for the noisy rows, and only the
embeddings of the batch move. Matrix products go through oneDNN, which on AMD processors can be twice as fast
as PyTorch's default.
"""

import itertools
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

import neural
from neural import WIDTH

HIDDEN, LATENT, DELTA, LAMBDA = 1024, 64, 0.5, 0.1
RATE, EMBEDDING_RATE = 0.001, 0.003
HAS_ONEDNN = hasattr(torch.ops.mkldnn, "_linear_pointwise")


def product(inputs: Tensor, weights: Tensor, biases: Tensor | None = None) -> Tensor:
    result: Tensor = torch.ops.mkldnn._linear_pointwise(inputs, weights, biases, "none", [], "")
    return result


class Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, weights: Tensor, biases: Tensor) -> Tensor:
        context.save_for_backward(inputs, weights)
        return product(inputs, weights, biases)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        (inputs, weights), (gradient,) = context.saved_tensors, gradients
        return product(gradient, weights.T), product(gradient.T, inputs.T), gradient.sum(0)


class Linear(nn.Linear):
    def forward(self, inputs: Tensor) -> Tensor:
        # oneDNN prepares each new shape, which the noisy rows would have in every step.
        if len(inputs) != neural.BATCH or min(self.weight.shape) == 1 or not HAS_ONEDNN:
            return super().forward(inputs)
        result: Tensor = cast(Any, Product).apply(inputs, self.weight, self.bias)
        return result


def perceptron(*sizes: int) -> nn.Sequential:
    layers = [
        (Linear(inputs, outputs), nn.ReLU(inplace=True)) for inputs, outputs in itertools.pairwise(sizes)
    ]
    return nn.Sequential(*list(itertools.chain(*layers))[:-1])


def gaussian(both: Tensor) -> tuple[Tensor, Tensor]:
    """The means, and the logarithms of the deviations."""
    return both[:, :LATENT], both[:, LATENT:].clamp(-6, 6)


def sample(both: Tensor) -> Tensor:
    mean, log_deviation = gaussian(both)
    return mean + log_deviation.exp() * torch.randn_like(log_deviation)


def divergence(posterior: Tensor, prior: Tensor) -> Tensor:
    (mean, log_deviation), (prior_mean, prior_log_deviation) = gaussian(posterior), gaussian(prior)
    log_ratio = log_deviation - prior_log_deviation
    distance = (mean - prior_mean) * (-prior_log_deviation).exp()
    return (0.5 * ((2 * log_ratio).exp() + distance.square() - 1) - log_ratio).mean(1)


class Network(nn.Module):
    def __init__(self, user_keys: Tensor, service_keys: Tensor) -> None:
        super().__init__()
        size, self.rows = 0, []
        for keys in (user_keys, service_keys):
            fields = torch.cat([torch.arange(len(keys))[:, None], keys + 1], 1)
            sizes = fields.amax(0) + 1
            self.rows.append(fields + size + sizes.cumsum(0) - sizes)
            size += int(sizes.sum())
        features = WIDTH * sum(rows.shape[1] for rows in self.rows)
        self.table = neural.Table(size, EMBEDDING_RATE)
        self.prior = perceptron(features, HIDDEN // 2, 2 * LATENT)
        self.first, self.second = Linear(LATENT + features, HIDDEN), Linear(HIDDEN, HIDDEN // 2)
        self.last = Linear(HIDDEN // 2, 1)
        self.posterior, self.decoder = perceptron(1, HIDDEN // 2, 2 * LATENT), perceptron(LATENT, 64, 128, 1)
        self.heads = nn.ModuleList(Linear(size, 2 * LATENT) for size in (HIDDEN, HIDDEN // 2))

    def forward(self, users: Tensor, services: Tensor) -> tuple[Tensor, Tensor, list[Tensor]]:
        rows = torch.cat([self.rows[0][users], self.rows[1][services]], 1)
        taken, places = self.table.take(rows.flatten())
        features = functional.embedding(places[rows], taken).flatten(1)
        prior = self.prior(features)
        latent = sample(prior) if torch.is_grad_enabled() else prior[:, :LATENT]
        first = self.first(torch.cat([latent, features], 1)).relu_()
        second = self.second(first).relu_()
        return self.last(second)[:, 0], prior, [first, second]


def build(user_keys: Tensor, service_keys: Tensor) -> neural.Peer:
    network = Network(user_keys, service_keys)
    optimizer = neural.Optimizer(network.parameters(), RATE, [network.table])

    def step(users: Tensor, services: Tensor, values: Tensor) -> None:
        predictions, prior, hidden = network(users, services)
        posterior = network.posterior(values[:, None])
        errors = (predictions - values).abs()
        loss = errors.mean() + functional.l1_loss(network.decoder(sample(posterior))[:, 0], values)
        noisy = (errors >= DELTA).nonzero()[:, 0]
        deep = [head(layer.index_select(0, noisy)) for head, layer in zip(network.heads, hidden, strict=True)]
        posterior = posterior.index_select(0, noisy)
        for each in (prior.index_select(0, noisy), *deep):
            loss = loss + LAMBDA * divergence(posterior, each).sum() / len(values)
        optimizer.descend(loss)

    return neural.Peer(step, lambda users, services: network(users, services)[0], [optimizer])


if __name__ == "__main__":
    neural.main("pdsnet", build, default_epochs=2)
