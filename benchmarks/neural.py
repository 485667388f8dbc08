"""What the PyTorch peers share: the data, the training loop and the comparison."""

import argparse
import time
from collections.abc import Callable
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


@dataclass
class Peer:
    step: Step
    predict: Predict
    optimizers: list[torch.optim.Optimizer]


def train(build: Callable[[Tensor, Tensor], Peer], epochs: int) -> tuple[float, float]:
    """Returns the seconds that training took, and the test MAE."""
    users, services, values = rows(TRAIN)
    scale, centre = values.std(), values.median()
    values = (values - centre) / scale
    held_out, kept = torch.tensor_split(torch.randperm(len(values)), [HELD_OUT])
    peer = build(attribute_keys("userlist.txt"), attribute_keys("wslist.txt"))
    steps = epochs * -(-len(kept) // BATCH)
    schedules = [torch.optim.lr_scheduler.LinearLR(one, 1.0, 0.0, steps) for one in peer.optimizers]
    start = time.perf_counter()
    for _ in range(epochs):
        for batch in torch.split(kept[torch.randperm(len(kept))], BATCH):
            peer.step(users[batch], services[batch], values[batch])
            for schedule in schedules:
                schedule.step()
        with torch.no_grad():
            peer.predict(users[held_out], services[held_out])
    seconds = time.perf_counter() - start

    users, services, values = rows(TEST)
    with torch.no_grad():
        predictions = (peer.predict(users, services) * scale + centre).clamp(min=0)
    return seconds, float((predictions - values).abs().mean())


def descend(optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
    weights = [weight for group in optimizer.param_groups for weight in group["params"]]
    optimizer.zero_grad()
    torch.autograd.backward(loss, inputs=weights)
    torch.nn.utils.clip_grad_norm_(weights, 1.0, foreach=True)
    optimizer.step()


def adamw(model: torch.nn.Module, rate: float, embedding_rate: float) -> torch.optim.Optimizer:
    """Parameters named `table` are embeddings."""
    named = list(model.named_parameters())
    groups = [
        {"params": [weight for name, weight in named if not name.endswith("table")], "lr": rate},
        {"params": [weight for name, weight in named if name.endswith("table")], "lr": embedding_rate},
    ]
    return torch.optim.AdamW(groups, weight_decay=0.01, fused=True)


def embeddings(count: int) -> torch.nn.Parameter:
    return torch.nn.Parameter(torch.empty(count, WIDTH).uniform_(-0.03, 0.03))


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
    common.compare(what, ours["fit_seconds"] / options.epochs, "PyTorch", seconds / options.epochs)
    print(f"  MAE at epoch {options.epochs}: qoscast {ours['mae']:.3f}, PyTorch {mae:.3f}")
