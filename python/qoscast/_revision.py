"""An own model's parameters, and whether its finished runs still stand."""

import dis
import hashlib
import inspect
import io
import json
import os
import pickle
import uuid
from types import CodeType, FunctionType
from typing import Any

from ._calls import LOG, encode
from .errors import UsageError

CONSTANTS = (bool, int, float, str, bytes, tuple, os.PathLike, FunctionType, type(None))


def _assigned(functions: list[FunctionType]) -> set[str]:
    """The attributes and outer variables that these change, which are therefore state and not parameters."""
    steps = (step for function in functions for step in dis.get_instructions(function))
    return {step.argval for step in steps if step.opname in ("STORE_ATTR", "STORE_DEREF")}


class _Describer(pickle.Pickler):
    """Writes the same bytes for equal parameters, in any process. Nothing reads them back."""

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, FunctionType):
            outer, state = inspect.getclosurevars(value).nonlocals, _assigned([value])
            fixed = [own for name, own in outer.items() if isinstance(own, CONSTANTS) and name not in state]
            return value.__code__, value.__defaults__, value.__kwdefaults__, fixed
        if isinstance(value, CodeType):
            return value.co_code, value.co_consts, value.co_names
        if isinstance(value, type):
            return value.__qualname__
        return sorted(map(repr, value)) if isinstance(value, set | frozenset) else None


def _class_members(kind: type) -> dict[str, Any]:
    """Its methods and public attributes, the inherited ones too."""
    members = {name: value for base in reversed(kind.__mro__) for name, value in vars(base).items()}
    methods = {name: value for name, value in members.items() if isinstance(value, FunctionType)}
    state = _assigned(list(methods.values()))
    plain = {name: value for name, value in members.items() if not hasattr(value, "__get__")}
    return methods | {name: value for name, value in plain.items() if name[0] != "_" and name not in state}


def revision(name: str, model: Any) -> str:
    """The same for as long as the model's `version`, its parameters and its methods are."""
    if (version := getattr(model, "version", None)) is None:
        return uuid.uuid4().hex
    written = io.BytesIO()
    describer = _Describer(written, protocol=4)
    # Without a memo, so that it does not matter which equal values are one object.
    describer.fast = True
    try:
        describer.dump((model, _class_members(model if isinstance(model, type) else type(model))))
    except Exception as cause:
        LOG.warning(f"the parameters of {name} cannot be compared ({cause}), so its runs are made again")
        return uuid.uuid4().hex
    return f"{version} {hashlib.sha256(written.getvalue()).hexdigest()[:16]}"


def _plain(value: object) -> object:
    """`value` for a report: itself if it is small and JSON can hold it, and otherwise its type."""
    try:
        if not hasattr(value, "shape") or not value.shape:
            text = encode(value=value)
            if len(text) < 1000:
                return json.loads(text)["value"]
    except (UsageError, TypeError):
        pass
    return f"<{type(value).__name__}>"


def settings(model: Any) -> dict[str, object]:
    """The parameters that a study may set, and whether it may set others too."""
    if isinstance(model, type):
        parameters = inspect.signature(model).parameters.values()
        named = [own for own in parameters if own.kind not in (own.VAR_KEYWORD, own.VAR_POSITIONAL)]
        values = {own.name: None if own.default is own.empty else own.default for own in named}
        is_open = any(own.kind == own.VAR_KEYWORD for own in parameters)
    elif hasattr(model, "get_params"):
        values, is_open = model.get_params(), True
    else:
        members = {name: own for name, own in _class_members(type(model)).items() if not callable(own)}
        values, is_open = members | getattr(model, "__dict__", {}), hasattr(model, "set_params")
    return {"values": {name: _plain(own) for name, own in values.items() if name[0] != "_"}, "open": is_open}
