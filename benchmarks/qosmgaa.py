"""QoSMGAA in PyTorch, with qoscast's default settings.

As in qoscast, each hop is computed only for the nodes that the batch needs, and only their embeddings move.
The hops and the dense networks go through `torch.compile`.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

import neural
from neural import WIDTH

HEADS, ORDER, HIDDEN, DROPOUT, LAMBDA, TAU = 2, 2, 128, 0.1, 0.2, 0.5
RATE, EMBEDDING_RATE = 0.002, 0.006


class Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.projection = nn.Linear(WIDTH, WIDTH, bias=False)
        self.scorer = nn.Parameter(torch.empty(2, HEADS, WIDTH // HEADS).uniform_(-0.25, 0.25))

    def forward(self, vectors: Tensor, own: Tensor, targets: Tensor, sources: Tensor) -> Tensor:
        """`own` and `sources` are rows of `vectors`; `targets` are places in `own`."""
        projected: Tensor = self.projection(vectors).view(len(vectors), HEADS, -1)
        as_target = (projected.index_select(0, own) * self.scorer[0]).sum(-1)
        as_source = (projected * self.scorer[1]).sum(-1)
        scores = as_target.index_select(0, targets) + as_source.index_select(0, sources)
        weights = functional.leaky_relu(scores, 0.2).clamp(max=30).exp()
        totals = weights.new_zeros(len(own), HEADS).index_add_(0, targets, weights)
        messages = (projected.index_select(0, sources) * weights[..., None]).flatten(1)
        sums = messages.new_zeros(len(own), WIDTH).scatter_add_(
            0, targets[:, None].expand(-1, WIDTH), messages
        )
        return (sums.view(len(own), HEADS, -1) / totals[..., None]).flatten(1)


class Graph(nn.Module):
    def __init__(self, keys: Tensor) -> None:
        super().__init__()
        sizes = keys.amax(0) + 1
        nodes = len(keys) + int(sizes.sum())
        entities = torch.arange(len(keys))[:, None].expand_as(keys)[keys >= 0]
        values = (keys + len(keys) + sizes.cumsum(0) - sizes)[keys >= 0]
        self.targets, order = torch.cat([entities, values, torch.arange(nodes)]).sort()
        self.sources = torch.cat([values, entities, torch.arange(nodes)])[order]
        self.table = neural.Table(nodes, EMBEDDING_RATE)
        self.hops = nn.ModuleList(Attention() for _ in range(ORDER))
        self.attend: Callable[..., Tensor] = torch.compile(Attention.forward, dynamic=True)

    def forward(self, entities: Tensor) -> Tensor:
        # From the batch outwards: the nodes that each hop must compute, their places and their edges.
        blocks, needed = [], entities
        for _ in range(ORDER):
            mask = torch.zeros(len(self.table.weights), dtype=torch.bool).index_fill_(0, needed, True)
            edges, places = mask.index_select(0, self.targets).nonzero()[:, 0], mask.cumsum(0) - 1
            needed = self.sources.index_select(0, edges)
            targets = places.index_select(0, self.targets.index_select(0, edges))
            blocks.append((mask.nonzero()[:, 0], places, targets, needed))

        (vectors, rows), total = self.table.take(needed), torch.zeros(())
        for hop, (nodes, places, targets, sources) in zip(self.hops, reversed(blocks), strict=True):
            out = self.attend(
                hop, vectors, rows.index_select(0, nodes), targets, rows.index_select(0, sources)
            )
            total = total + out.index_select(0, places[entities])
            vectors, rows = out.relu(), places
        return total


def build(user_keys: Tensor, service_keys: Tensor) -> neural.Peer:
    of_users, of_services = Graph(user_keys), Graph(service_keys)
    predictor = nn.Sequential(
        *(nn.Linear(2 * WIDTH, HIDDEN), nn.LayerNorm(HIDDEN), nn.ReLU()),
        *(nn.Linear(HIDDEN, HIDDEN), nn.LayerNorm(HIDDEN), nn.ReLU()),
        nn.Linear(HIDDEN, 1),
    )
    discriminator = nn.Sequential(
        *(nn.Linear(1, 4), nn.LeakyReLU(0.2), nn.BatchNorm1d(4, affine=False, track_running_stats=False)),
        *(nn.Linear(4, 4), nn.LeakyReLU(0.2), nn.BatchNorm1d(4, affine=False, track_running_stats=False)),
        nn.Linear(4, 1),
    )
    learnt = nn.ModuleList([of_users, of_services, predictor]).parameters()
    main = neural.Optimizer(learnt, RATE, [of_users.table, of_services.table])
    rival = neural.Optimizer(discriminator.parameters(), RATE)

    def vectors(users: Tensor, services: Tensor) -> Tensor:
        return torch.cat([of_users(users), of_services(services)], 1)

    def predictions(inputs: Tensor) -> Tensor:
        real: Tensor = predictor(functional.dropout(inputs, DROPOUT))
        return real

    def mistakes(real: Tensor) -> Tensor:
        with torch.no_grad():
            gumbel = -(-torch.rand(len(real), 2 * WIDTH).clamp(min=1e-20).log()).log()
            fake = predictor(((torch.randn_like(gumbel) + gumbel) / TAU).softmax(1))
        return (functional.softplus(-discriminator(real)) + functional.softplus(discriminator(fake))).mean()

    def loss(real: Tensor, values: Tensor) -> Tensor:
        doubt = functional.softplus(-discriminator(real)).mean()
        return LAMBDA * doubt + (1 - LAMBDA) * functional.l1_loss(real[:, 0], values)

    predictions_of = torch.compile(predictions, dynamic=False)
    mistakes_of, loss_of = torch.compile(mistakes, dynamic=False), torch.compile(loss, dynamic=False)

    def step(users: Tensor, services: Tensor, values: Tensor) -> None:
        real = predictions_of(vectors(users, services))
        rival.descend(mistakes_of(real.detach()))
        main.descend(loss_of(real, values))

    return neural.Peer(step, lambda users, services: predictor(vectors(users, services))[:, 0], [main, rival])


if __name__ == "__main__":
    neural.main("qosmgaa", build, default_epochs=4)
