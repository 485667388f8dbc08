"""What the PyTorch peers share: the data, the training loop and the comparison."""

import argparse
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

import common

TRAIN = "wsdream1/rt-2.5.train.csv.gz"
TEST = "wsdream1/rt-2.5.test.csv.gz"
BATCH = 256
WIDTH = 32
HELD_OUT = 4000
WEIGHT_DECAY, MEMORY = 0.01, 0.999

Step = Callable[[Tensor, Tensor, Tensor], None]
Predict = Callable[[Tensor, Tensor], Tensor]


def attribute_keys(name: str) -> Tensor:
    """The attributes that qoscast uses by default: a column of codes each, with -1 for missing."""
    table = pd.read_csv(
        common.data(f"wsdream1/{name}"), sep="\t", skiprows=[1], encoding="latin-1", quoting=3, dtype=str
    )
    columns = [table["[Country]"].str.lower(), table["[AS]"].str.split().str[0]]
    if "[Service Provider]" in table:
        columns.append(table["[Service Provider]"].str.lower())
    else:
        columns.append(pd.qcut(pd.to_numeric(table["[IP No.]"], errors="coerce"), 8, labels=False))
    return torch.from_numpy(np.stack([pd.factorize(column)[0] for column in columns], axis=1))


def rows(name: str) -> tuple[Tensor, Tensor, Tensor]:
    table = pd.read_csv(common.data(name))
    users, services, values = (torch.tensor(table[column].to_numpy()) for column in table.columns)
    return users, services, values.float()


class Table:
    """Embeddings of which a step moves only the rows that it used, by AdamW without momentum."""

    def __init__(self, count: int, rate: float) -> None:
        self.weights = torch.empty(count, WIDTH).uniform_(-0.03, 0.03)
        self.moments, self.rate = torch.zeros_like(self.weights), rate

    def take(self, wanted: Tensor) -> tuple[Tensor, Tensor]:
        """The distinct rows among `wanted`, and each row's place among those."""
        mask = torch.zeros(len(self.weights), dtype=torch.bool).index_fill_(0, wanted, True)
        self.used = mask.nonzero()[:, 0]
        self.taken = self.weights.index_select(0, self.used).requires_grad_()
        return self.taken, mask.cumsum(0) - 1

    def learn(self, pace: float, step: int) -> None:
        rate, gradient, rows = pace * self.rate, self.taken.grad, self.taken.detach()
        assert gradient is not None
        moments = self.moments.index_select(0, self.used).lerp_(gradient.square(), 1 - MEMORY)
        self.moments.index_copy_(0, self.used, moments)
        rows.mul_(1 - rate * WEIGHT_DECAY)
        rows.addcdiv_(gradient, moments.sqrt_().add_(1e-8), value=-rate * (1 - MEMORY**step) ** 0.5)
        self.weights.index_copy_(0, self.used, rows)


class Optimizer:
    """Fused AdamW for the layers, and sparse steps for the tables, after clipping the gradient."""

    def __init__(self, weights: Iterable[Tensor], rate: float, tables: Sequence[Table] = ()) -> None:
        self.weights, self.rate, self.tables = list(weights), rate, tables
        self.adamw = torch.optim.AdamW(self.weights, weight_decay=WEIGHT_DECAY, fused=True)
        self.pace, self.steps = 1.0, 0

    def descend(self, loss: Tensor) -> None:
        learnt = [*self.weights, *(table.taken for table in self.tables)]
        self.adamw.zero_grad()
        torch.autograd.backward(loss, inputs=learnt)
        torch.nn.utils.clip_grad_norm_(learnt, 1.0, foreach=True)
        self.adamw.param_groups[0]["lr"] = self.pace * self.rate
        self.adamw.step()
        self.steps += 1
        for table in self.tables:
            table.learn(self.pace, self.steps)


@dataclass
class Peer:
    step: Step
    predict: Predict
    optimizers: list[Optimizer]


def train(build: Callable[[Tensor, Tensor], Peer], epochs: int) -> tuple[float, float]:
    """Returns the seconds of the quickest epoch, so that compiling does not count, and the test MAE."""
    users, services, values = rows(TRAIN)
    scale, centre = values.std(), values.median()
    values = (values - centre) / scale
    held_out, kept = torch.tensor_split(torch.randperm(len(values)), [HELD_OUT])
    peer = build(attribute_keys("userlist.txt"), attribute_keys("wslist.txt"))
    per_epoch, seconds = len(kept) // BATCH, []
    for epoch in range(epochs):
        start = time.perf_counter()
        batches = kept[torch.randperm(len(kept))[: per_epoch * BATCH]].view(per_epoch, BATCH)
        for step, batch in enumerate(batches, start=epoch * per_epoch):
            for optimizer in peer.optimizers:
                optimizer.pace = 1 - step / (epochs * per_epoch)
            peer.step(users[batch], services[batch], values[batch])
        with torch.no_grad(), torch.compiler.set_stance("force_eager"):
            peer.predict(users[held_out], services[held_out])
        seconds.append(time.perf_counter() - start)

    users, services, values = rows(TEST)
    with torch.no_grad(), torch.compiler.set_stance("force_eager"):
        predictions = (peer.predict(users, services) * scale + centre).clamp(min=0)
    return min(seconds), float((predictions - values).abs().mean())


def main(model: str, build: Callable[[Tensor, Tensor], Peer], default_epochs: int) -> None:
    parser = argparse.ArgumentParser(description=f"Times an epoch of {model} in qoscast and in PyTorch.")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--epochs", type=int, default=default_epochs)
    options = parser.parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(options.threads)
    torch.set_flush_denormal(True)

    seconds, mae = train(build, options.epochs)
    ours = common.evaluate(
        *(common.data(TRAIN), "--test", common.data(TEST), *common.wsdream_lists()),
        *("--model", model, "--set", f"epochs={options.epochs}", "--set", "refit=0"),
        *("--threads", options.threads),
    )
    what = f"{model}, one epoch of rt-2.5, threads {options.threads}"
    common.compare(what, ours["fit_seconds"] / options.epochs, "PyTorch", seconds)
    print(f"  MAE at epoch {options.epochs}: qoscast {ours['mae']:.3f}, PyTorch {mae:.3f}")
