"""Tells dlt's own read-only sources from any other code, which may consume what it reads."""

import dis
import inspect
import os
from collections.abc import Mapping
from datetime import date, timedelta
from itertools import pairwise
from types import CodeType
from typing import Any

import dlt
from dlt.extract import DltResource, DltSource
from dlt.extract.items_transform import MapItem, YieldMapItem

_READERS = ("dlt.sources.filesystem", "dlt.sources.rest_api", "dlt.sources.sql_database")
_HARMLESS = (*_READERS, "dlt.extract.incremental", "datetime")
_BUILTINS = ("dict", "int", "list", "str", "tuple")
#: All that a function may use of ``os``.
_OF_OS = ("environ", "getenv")


def is_safe_to_call(source: Any) -> bool:
    """Whether it is one of dlt's own sources, or a function that names nothing else but plain values."""
    if isinstance(source, DltResource):
        return reads_only(source)
    function = inspect.unwrap(source)
    if _is_in(function, _READERS):
        return True
    if not inspect.isfunction(function) or inspect.isgeneratorfunction(function):
        return False
    code = function.__code__
    if any(isinstance(constant, CodeType) for constant in code.co_consts):
        return False
    outer = dict(zip(code.co_freevars, (cell.cell_contents for cell in function.__closure__ or ()), strict=True))
    for step, following in pairwise(dis.get_instructions(code)):
        if step.opname == "IMPORT_NAME" and not (step.argval.startswith(_READERS) or step.argval == "dlt"):
            return False
        if step.opname == "LOAD_GLOBAL" or (step.opname == "LOAD_DEREF" and step.argval in outer):
            value = (function.__globals__ | outer).get(step.argval, _BUILTINS if step.argval in _BUILTINS else object())
            if not (_is_harmless(value) or (value is os and following.argval in _OF_OS)):
                return False
    return not {"helpers", "pipeline", "run", "get_hook"} & set(code.co_names)


def reads_only(data: Any) -> bool:
    """Whether every resource that would run is dlt's own, with no function of the user's and no request but GET."""
    if isinstance(data, list | tuple):
        return bool(data) and all(map(reads_only, data))
    if isinstance(data, DltSource):
        return all(map(reads_only, data.resources.extracted))
    if not isinstance(data, DltResource):
        return False
    if data.args_bound and str((data.explicit_args or {}).get("method", "GET")).upper() != "GET":
        return False
    pipe: Any = data._pipe
    while pipe is not None:
        if not _is_in(pipe.gen, _READERS) or any(isinstance(step, MapItem | YieldMapItem) for step in pipe.steps):
            return False
        pipe = pipe.parent
    return True


def _is_harmless(value: Any) -> bool:
    if isinstance(value, Mapping):
        return all(map(_is_harmless, value.values()))
    if isinstance(value, list | tuple | set):
        return all(map(_is_harmless, value))
    is_plain = isinstance(value, str | int | float | date | timedelta | os.PathLike | None)
    return is_plain or value is dlt or _is_in(value, _HARMLESS)


def _is_in(value: Any, packages: tuple[str, ...]) -> bool:
    return str(getattr(value, "__module__", "")).startswith(packages)
