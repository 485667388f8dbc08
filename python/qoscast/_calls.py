"""What every call into the library takes: a seed, threads, an audience and plain arguments."""

import json
import logging
import operator
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Literal, TypeAlias

from . import _native
from .errors import UsageError

Listener: TypeAlias = Callable[[str, int, int], object]
Progress: TypeAlias = bool | Listener | None
Preset: TypeAlias = Literal["default", "fast"]
Better: TypeAlias = Literal["lower", "higher"]

LOG = logging.getLogger("qoscast")
BAR_WIDTH = 30
LINE_WIDTH = 70


@contextmanager
def listening(progress: Progress) -> Iterator[Listener | None]:
    """The function that hears of progress: the caller's, or a bar that terminals and notebooks redraw."""
    if progress is None:
        progress = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not isinstance(progress, bool):
        yield progress
        return
    shown = False

    def show(name: str, done: int, total: int) -> None:
        nonlocal shown
        shown = True
        filled = min(done, total) * BAR_WIDTH // max(total, 1)
        state = f"{'█' * filled:░<{BAR_WIDTH}} {min(done / total, 1):.0%}" if total else str(done)
        print(f"\r{name} {state}".ljust(LINE_WIDTH), end="", file=sys.stderr, flush=True)

    try:
        yield show if progress else None
    finally:
        if shown:
            print("\r".ljust(LINE_WIDTH), end="\r", file=sys.stderr, flush=True)


@contextmanager
def calling(seed: int, threads: int | None, progress: Progress) -> Iterator[_native.Call]:
    if not 0 <= operator.index(seed) < 2**64:
        raise UsageError(f"a seed is a whole number from 0 up, not {seed}")
    if threads is not None and not 1 <= operator.index(threads) <= 1024:
        raise UsageError(f"threads is from 1 to 1024, or None for all cores, not {threads}")
    with listening(progress) as listener:
        yield _native.Call(seed, threads or 0, LOG.warning, listener)


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, range):
        return list(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise UsageError(f"{value!r} cannot be an argument or a setting; give a number, a text or a list")


def encode(**arguments: object) -> str:
    try:
        return json.dumps(arguments, default=_plain, allow_nan=False)
    except UsageError:
        raise
    except ValueError:
        raise UsageError("an argument or a setting is NaN or infinite; give a finite number") from None
