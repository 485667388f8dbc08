"""One member of the default model in PyTorch, with the same network, loss, table updates and steps.

The network, its loss and the tables' update go through `torch.compile`, and AdamW is fused. The peer is
spared the held-out rows and the calibration, and its clock runs only during the steps.
"""

import time
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn import functional

import wsdream

WEIGHT_DECAY, PRIOR_SPEED, MEMORY = 0.02, 6, 0.999
SCORE_WEIGHT, KL_WEIGHT, DEGREES_OF_FREEDOM, BLUR = 1.2, 0.75, 3, 0.06
LEAST_CHANCE, FISHER_SHARE, DEVIATION_SPEED, STEPS_PER_PRIOR_STEP = 0.35, 0.5, 0.6, 4
#: The shares of the rows that show an entity as it is, as a newcomer, and as one of whom nothing is known.
GUISES = torch.tensor([0.97, 0.025, 0.005])
COMPARED = ["country", "network"]
WARM_UP_STEPS = 3


@dataclass(frozen=True)
class Settings:
    steps: int = 4000
    batch: int = 512
    width: int = 16
    hidden: int = 80
    bins: int = 48
    rate: float = 0.01
    table_rate: float = 0.0225


class Entities:
    """Users and then services, each in its three guises, with the rows of the one table that they sum."""

    def __init__(self, train: pd.DataFrame) -> None:
        sides = [wsdream.attributes(side) for side in wsdream.SIDES]
        every = pd.concat(sides, ignore_index=True)
        self.users, self.count = len(sides[0]), len(every)
        measured = np.bincount(self.ends(train).flatten(), minlength=self.count)

        # Keys of exactly the same measured entities are one row, whose prior is the sum of their tables'.
        tables_of: dict[tuple[int, ...], list[int]] = defaultdict(list)
        holders_of: dict[tuple[int, ...], set[int]] = defaultdict(set)
        table_sides: list[int] = []
        for side, listed in enumerate(sides):
            keys = listed.drop(columns=["latitude", "longitude"]).assign(id=listed.index)
            for name in keys.columns[(keys.nunique() < 0.98 * keys.count()) | (keys.columns == "id")]:
                for holders in keys.groupby(name).indices.values():
                    holders = holders + side * self.users
                    members = tuple(holders[measured[holders] > 0])
                    tables_of[members].append(len(table_sides))
                    holders_of[members].update(holders)
                table_sides.append(side)
        tables_of.pop((), None)

        # The first two rows stand for an unseen user and an unseen service.
        picks = [[[int(entity >= self.users)] for entity in range(self.count)] for _ in GUISES]
        for entity in measured.nonzero()[0].tolist():
            picks[0][entity].clear()
        for row, members in enumerate(tables_of, start=2):
            for entity in holders_of[members]:
                for guise in picks[: 1 + (len(members) > 1)]:
                    guise[entity].append(row)
        self.picks = nn.utils.rnn.pad_sequence(
            [torch.tensor(rows) for guise in picks for rows in guise], batch_first=True, padding_value=-1
        )
        counts = [measured[list(members)].sum() for members in tables_of]
        self.kl_shares = KL_WEIGHT / torch.tensor([np.inf, np.inf, *counts], dtype=torch.float32)
        groups, kinds = pd.factorize(pd.Series([(0,), (0,), *map(tuple, tables_of.values())]))
        self.groups = torch.tensor(groups)
        self.group_tables = torch.tensor(
            [[float(t in kind) for t in range(len(table_sides))] for kind in kinds]
        )

        north, east = torch.tensor(np.radians(every[["latitude", "longitude"]].to_numpy()).T).float()
        points = torch.stack(
            [north.cos() * east.cos(), north.cos() * east.sin(), north.sin()], 1
        ).nan_to_num()
        codes = torch.tensor(np.column_stack([pd.factorize(every[name])[0] for name in COMPARED]))
        self.points = torch.cat([points, points, torch.zeros_like(points)])
        self.codes = torch.cat([codes, codes, torch.full_like(codes, -1)])

    def ends(self, rows: pd.DataFrame) -> Tensor:
        return torch.tensor(np.column_stack([rows["user"], rows["service"] + self.users]))


class Network(nn.Module):
    def __init__(self, settings: Settings, entities: Entities, ends: Tensor, values: Tensor) -> None:
        super().__init__()
        self.points, self.codes, width = entities.points, entities.codes, settings.width
        self.typical_distance = (self.points[ends[:, 0]] - self.points[ends[:, 1]]).norm(dim=1).mean()
        levels = torch.linspace(0, 1, settings.bins // 2)
        roots = values.min().sqrt().lerp(values.quantile(0.999).sqrt(), levels[1:])
        self.edges = torch.cat([values.quantile(levels), roots**2, values.max() * torch.tensor([0.99, 1.5])])
        self.edges = self.edges.sort().values
        self.offset = 0.01 * values.median()
        self.log_ends = torch.cat([(self.edges[1:-1] + self.offset).log(), torch.tensor([1e9])])
        gaps = (self.edges[2:] - self.edges[:-2]) / 2 / values.std()
        self.weights = functional.pad(SCORE_WEIGHT * gaps.clamp(max=2), (0, 1))

        self.places = nn.Parameter(torch.empty(2, 4, width).uniform_(-0.58, 0.58))
        output = nn.Linear(settings.hidden, settings.bins)
        self.layers = nn.Sequential(
            *(nn.Linear(3 * width + 2 + len(COMPARED), settings.hidden), nn.ReLU()),
            *(nn.Linear(settings.hidden, settings.hidden), nn.ReLU()),
            output,
        )
        shares = torch.histogram(values, self.edges).hist + 0.1
        output.bias.data = (shares / (shares.sum() - shares.cumsum(0)).clamp(min=0.01)).log()

    def forward(self, ends: Tensor, vectors: Tensor) -> Tensor:
        """For each bin, the logit of the chance that a value which reaches it also ends in it."""
        points, codes = self.points[ends], self.codes[ends]
        placed = (functional.pad(points, (0, 1), value=1.0)[..., None] * self.places).sum(2)
        user, service = (vectors + placed).unbind(1)
        distance = (points[:, 0] - points[:, 1]).norm(dim=1, keepdim=True) / self.typical_distance
        distance = distance.where(points.any(2).all(1, keepdim=True), 1.0)
        shared = (codes[:, 0] == codes[:, 1]) & (codes[:, 0] >= 0)
        inputs = [user, service, user * service, distance, 0.5 * (distance + 0.01).log(), shared.float()]
        logits: Tensor = self.layers(torch.cat(inputs, 1))
        return logits

    def loss(self, ends: Tensor, sums: Tensor, noise: Tensor, values: Tensor, weights: Tensor) -> Tensor:
        """`sums` has each end's mean and then its variance."""
        means, variances = sums.chunk(2, dim=2)
        logits = self(ends, means + variances.sqrt() * noise)
        past = (((values + self.offset).log()[:, None] - self.log_ends) / (20**0.5 * BLUR) + 0.5).clamp(0, 1)
        above = past * past * (3 - 2 * past)
        reaches = functional.pad(above[:, :-1], (1, 0), value=1.0)
        hazards = functional.softplus(logits)
        entropy = reaches * hazards - (reaches - above) * logits
        return weights @ torch.sum(entropy + self.weights * ((-hazards.cumsum(1)).exp() - above).square(), 1)

    def medians(self, ends: Tensor, vectors: Tensor) -> Tensor:
        above = functional.pad((-functional.softplus(self(ends, vectors)).cumsum(1)).exp(), (1, 0), value=1.0)
        bins = (above[:, 1:-1] > 0.5).sum(1)
        first, last = (above.gather(1, bins[:, None] + step)[:, 0] for step in (0, 1))
        return self.edges[bins].lerp(self.edges[bins + 1], ((first - 0.5) / (first - last)).clamp(max=1))


def moved(state: Tensor, upstream: Tensor, squares: Tensor, kl_share: Tensor, rate: Tensor) -> list[Tensor]:
    """The rows' next state, by Adam without momentum, and the gradient by their priors' log scales."""
    mean, log_deviation, *moments = state.unbind(1)
    variance = (2 * log_deviation).exp()
    square = mean * mean + variance
    pull = kl_share * (DEGREES_OF_FREEDOM + 1) / (DEGREES_OF_FREEDOM * squares + square)
    gradients = [upstream[:, 0] + mean * pull, (2 * upstream[:, 1] + pull) * variance - kl_share]
    moments = [MEMORY * old + (1 - MEMORY) * new * new for old, new in zip(moments, gradients, strict=True)]
    steps = [rate * new / (moment.sqrt() + 1e-8) for moment, new in zip(moments, gradients, strict=True)]
    state = torch.stack(
        [mean - steps[0], (log_deviation - DEVIATION_SPEED * steps[1]).clamp(-8, 3), *moments], 1
    )
    return [state, kl_share - square * pull]


def gaussians(state: Tensor) -> Tensor:
    return torch.cat([state[:, 0], (2 * state[:, 1]).exp()], 1)


def with_fisher(gradients: Tensor, weights: Tensor) -> Tensor:
    """Takes a share of the variances' gradients from the squares of the means'."""
    by_mean, by_variance = gradients.chunk(2, dim=2)
    fisher = 0.5 * by_mean.square() / weights[:, None, None]
    return torch.cat([by_mean, by_variance.lerp(fisher, FISHER_SHARE)], 2)


def summed(rows: Tensor, places: Tensor, count: int) -> Tensor:
    return rows.new_zeros(count, rows.shape[1]).index_add_(0, places, rows)


def fit_and_score(split: str, settings: Settings) -> tuple[float, float]:
    """The seconds that the steps took on one thread, and the test MAE."""
    torch.manual_seed(0)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    train, test = wsdream.rows(f"{split}.train"), wsdream.rows(f"{split}.test")
    entities, steps, batch, width = Entities(train), settings.steps, settings.batch, settings.width
    ends, values = entities.ends(train), torch.tensor(train["value"].to_numpy()).float()
    network = Network(settings, entities, ends, values)
    # A row has its mean and log deviation, and the second moment of each.
    table = torch.zeros(len(entities.groups), 4, width)
    table[2:, 0], table[:, 1] = 0.05 * torch.randn(len(table) - 2, width), -3
    log_scales = torch.full((entities.group_tables.shape[1], width), -1.0)
    groups: list[dict[str, Any]] = [
        {"params": network.parameters()},
        {"params": [log_scales], "weight_decay": 0},
    ]
    optimizer = torch.optim.AdamW(groups, weight_decay=WEIGHT_DECAY, eps=1e-8, fused=True)
    loss, blend = torch.compile(network.loss, dynamic=False), torch.compile(with_fisher, dynamic=False)
    chances = (LEAST_CHANCE + (1 - LEAST_CHANCE) * values / (2 * values.std())).clamp(max=1)
    move, gaussians_of = torch.compile(moved, dynamic=True), torch.compile(gaussians, dynamic=True)
    by_groups = torch.zeros(len(entities.group_tables), width)
    noise_pool = torch.randn(8 * batch, 2, width)

    def step(chosen: Tensor, guises: Tensor, number: int) -> None:
        shown = ends[chosen] + guises * entities.count
        picks = entities.picks.index_select(0, shown.flatten())
        present = picks >= 0
        slots, rows = present.nonzero()[:, 0], picks[present]
        weights = 1 / chances[chosen]
        counts = torch.bincount(rows, weights.index_select(0, slots // 2), minlength=len(table))
        touched = counts.nonzero()[:, 0]
        places = (counts > 0).cumsum(0).index_select(0, rows) - 1
        state, lengths = table.index_select(0, touched), present.sum(1)
        sums = functional.embedding_bag(places, gaussians_of(state), lengths.cumsum(0) - lengths, mode="sum")
        sums = sums.view(batch, 2, -1).requires_grad_()
        noise = noise_pool[int(torch.randint(7 * batch, ())) :][:batch]
        optimizer.zero_grad()
        torch.autograd.backward(loss(shown, sums, noise, values[chosen], weights))
        assert sums.grad is not None
        upstream = summed(
            blend(sums.grad, weights).view(2 * batch, -1).index_select(0, slots), places, len(touched)
        )

        done = number / steps
        speed = min(done / 0.05 + 0.01, (1 - done) / 0.6, 1)
        squares, groups = (2 * log_scales).exp(), entities.groups.index_select(0, touched)
        group_squares = entities.group_tables @ squares
        kl_shares = (counts * entities.kl_shares).index_select(0, touched)[:, None] * min(done / 0.06, 1)
        rate = torch.tensor(
            settings.table_rate * (1 + done / 0.45) * speed * (1 - MEMORY ** (number + 1)) ** 0.5
        )
        state, by_priors = move(
            state, upstream.view(-1, 2, width), group_squares.index_select(0, groups), kl_shares, rate
        )
        table.index_copy_(0, touched, state)
        by_groups.index_add_(0, groups, by_priors)
        if number % STEPS_PER_PRIOR_STEP == 0:
            log_scales.grad = squares * (entities.group_tables.T @ (by_groups / group_squares))
            by_groups.zero_()
        for group, factor in zip(optimizer.param_groups, (1, PRIOR_SPEED), strict=True):
            group["lr"] = factor * speed * settings.rate
        optimizer.step()
        log_scales.clamp_(-7, 3)

    order = torch.cat([torch.randperm(len(values)) for _ in range(int(steps * batch / chances.sum()) + 2)])
    order = order[torch.rand(len(order)) < chances[order]]
    guises = torch.multinomial(GUISES, 2 * steps * batch, replacement=True).view(steps, batch, 2)
    for number in range(steps):
        # The first steps compile.
        if number == WARM_UP_STEPS:
            start = time.perf_counter()
        step(order[number * batch :][:batch], guises[number], number)
    seconds = (time.perf_counter() - start) * steps / (steps - WARM_UP_STEPS)

    with torch.no_grad():
        picks, asked = entities.picks[: entities.count], entities.ends(test)
        vectors = (table[picks, 0] * (picks >= 0)[..., None]).sum(1)
        answers = network.medians(asked, vectors[asked]).numpy()
    return seconds, float(np.abs(answers - test["value"]).mean())
