"""Checks a task's arguments once its templates are rendered."""

import inspect
from collections.abc import Callable, Mapping
from pkgutil import resolve_name
from typing import Any, get_args

from airflow_dlt_lineage.errors import UnhealableError
from airflow_dlt_lineage.model.plan import Refusal
from airflow_dlt_lineage.model.policy import OnPending

PENDING_KEY = "dlt_pending"
_PENDING_ACTIONS = get_args(OnPending)


class Source:
    """Makes a try's data. After a remedy the try loads again, and must know whether it has extracted before."""

    def __init__(self, make_data: Callable[[], Any]) -> None:
        self._make_data = make_data
        self._made: list[Any] = []
        #: What it made for each load that went on to extract.
        self._read: list[list[Any]] = []
        self.check: Callable[[Any], None] = lambda data: None
        self.is_held_back = self.was_asked = False

    def for_one_load(self) -> Callable[[], Any]:
        made = self._made = []

        def make_data() -> Any:
            self.check(data := self._make_data())
            made.append(data)
            return data

        return make_data

    def may_extract(self) -> bool:
        self.was_asked = True
        self._read += [] if self.is_held_back else [self._made]
        return not self.is_held_back

    @property
    def extracted(self) -> list[Any]:
        return [data for made in self._read for data in made]


def bad_argument(cause: str, way_out: str) -> UnhealableError:
    return UnhealableError(Refusal(cause, way_out))


def require(name: str, value: Any, holds: bool, expected: str) -> None:
    if not holds:
        # Only text is shown: the repr of anything else may hold credentials.
        shown = repr(value) if isinstance(value, str | int | None) else f"a {type(value).__name__}"
        raise bad_argument(f"{name} is {shown}.", f"Pass {expected}.")


def resolve_source(source: Any) -> Callable[..., Any]:
    found = _import(source) if isinstance(source, str) else source
    if not callable(found):
        what = f"{source!r} names" if isinstance(source, str) else "is"
        raise bad_argument(
            f"source {what} a {type(found).__name__}, which is not callable.",
            'Pass the function that builds the source, without calling it, or its path as "package.module:name".',
        )
    return found


def _import(path: str) -> Any:
    is_path = path.count(":") == 1 and all(part.isidentifier() for part in path.replace(":", ".").split("."))
    require("source", path, is_path, 'a callable, or a path "package.module:name"')
    try:
        return resolve_name(path)
    except (ImportError, AttributeError, SyntaxError) as error:
        raise bad_argument(
            f"source {path!r} cannot be imported: {error}.", "Correct the path, or install the module on the workers."
        ) from None


def check_call(source: Callable[..., Any], args: Any, kwargs: Mapping[str, Any]) -> None:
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
            f"The source cannot be called with these arguments: {error}.", "Correct source_kwargs."
        ) from None


def pending_action(default: str, task_id: str, context: Mapping[str, Any]) -> Any:
    """The run's ``dlt_pending``, which is one action or an action for each task id; else the task's own."""
    conf = getattr(context.get("dag_run"), "conf", None) or {}
    asked = conf.get(PENDING_KEY) or (context.get("params") or {}).get(PENDING_KEY)
    if isinstance(asked, Mapping):
        known = context["task"].dag.task_dict
        for name in asked:
            require(
                f"A key of {PENDING_KEY}", name, name in known, f"the id of a task in this DAG, such as {task_id!r}"
            )
        asked = asked.get(task_id)
    action = asked or default
    require(PENDING_KEY if asked else "on_pending", action, action in _PENDING_ACTIONS, " or ".join(_PENDING_ACTIONS))
    return action
