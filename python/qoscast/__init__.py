"""Predict latency and throughput from few measurements, with calibrated intervals.

>>> model = qoscast.fit(probes)  # columns such as user, service, latency_ms
>>> model.predict(pairs)
>>> model.recommend("u1", top=3)
"""

from ._api import evaluate, fit, load, models
from ._complete import complete
from ._experiment import Results, experiment, export_splits
from ._model import Model
from ._native import VERSION as __version__
from ._outside import OutsideModel
from ._tables import DataOptions, list_options_in_help
from .errors import DataError, LimitError, ModelFileError, QoscastError, UnsupportedError, UsageError

__all__ = [
    "DataError",
    "DataOptions",
    "LimitError",
    "Model",
    "ModelFileError",
    "OutsideModel",
    "QoscastError",
    "Results",
    "UnsupportedError",
    "UsageError",
    "__version__",
    "complete",
    "evaluate",
    "experiment",
    "export_splits",
    "fit",
    "load",
    "models",
]

list_options_in_help(fit, evaluate, experiment, export_splits, *vars(Model).values())
