"""Checks a task's arguments once its templates are rendered."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, get_args

from airflow_dlt_lineage.errors import UnhealableError
from airflow_dlt_lineage.model.plan import Refusal
from airflow_dlt_lineage.model.policy import OnPending
from airflow_dlt_lineage.provider.task_state import PENDING_KEY
from airflow_dlt_lineage.provider.tasks import run_conf

if TYPE_CHECKING:
    from airflow.sdk import Context

_PENDING_ACTIONS = get_args(OnPending)
_CONF = "a new run's conf"


def bad_argument(cause: str, way_out: str) -> UnhealableError:
    return UnhealableError(Refusal(cause, way_out, code="bad_argument"))


def require(name: str, value: object, holds: bool, expected: str, where: str = "the DAG file") -> None:
    if not holds:
        # Only text is shown: the repr of anything else may hold credentials.
        shown = repr(value) if isinstance(value, str | int | None) else f"a {type(value).__name__}"
        raise bad_argument(f"{name} is {shown}, which cannot be used.", f"In {where}, pass {expected}.")


def resolve_source(source: object) -> Callable[..., Any]:
    found = _import(source) if isinstance(source, str) else source
    if not callable(found):
        what = f"{source!r} names" if isinstance(source, str) else "is"
        raise bad_argument(
            f"source {what} a value of type {type(found).__name__}, which is not callable.",
            "In the DAG file, pass the function that builds the source, without calling it, or its path as "
            '"package.module:name".',
        )
    return found


def _import(path: str) -> object:
    is_path = path.count(":") == 1 and all(part.isidentifier() for part in path.replace(":", ".").split("."))
    require("source", path, is_path, 'a callable, or a path "package.module:name"')
    try:
        return resolve_name(path)
    except (ImportError, AttributeError, SyntaxError) as error:
        raise bad_argument(
            f"source {path!r} cannot be imported: {error}.",
            "Correct the path in the DAG file, or install the module on the workers.",
        ) from None


def check_call(source: Callable[..., Any], args: Sequence[object], kwargs: Mapping[str, Any]) -> None:
    try:
        signature = inspect.signature(source)
    except (TypeError, ValueError):
        return
    # dlt's decorators fill in arguments themselves.
    plain = inspect.isfunction(source) and not hasattr(source, "__wrapped__")
    try:
        (signature.bind if plain else signature.bind_partial)(*args, **kwargs)
    except TypeError as error:
        raise bad_argument(
            f"The source cannot be called with these arguments: {error}.", "In the DAG file, correct source_kwargs."
        ) from None


def pending_action(default: OnPending, task_id: str, context: Context) -> OnPending:
    """The run's ``dlt_pending``, which is one action or an action for each task id; else the task's own."""
    asked = run_conf(context).get(PENDING_KEY) or (context.get("params") or {}).get(PENDING_KEY)
    if isinstance(asked, Mapping):
        known = context["dag"].task_dict
        for name in asked:
            require(
                f"A key of {PENDING_KEY}",
                name,
                name in known,
                f"the id of a task in this DAG, such as {task_id!r}",
                _CONF,
            )
        asked = asked.get(task_id)
    action = asked or default
    name, where = (PENDING_KEY, _CONF) if asked else ("on_pending", "the DAG file")
    require(name, action, action in _PENDING_ACTIONS, " or ".join(_PENDING_ACTIONS), where)
    return action
