"""Lets a row that is dated in the future pass dlt's incremental without moving its cursor."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from operator import itemgetter
from typing import Any

from dlt.extract import DltResource
from dlt.extract.incremental.transform import ArrowIncremental, JsonIncremental
from dlt.extract.pipe import Pipe

from airflow_dlt_lineage.model.cursor_times import FutureValues, as_number, least_time, names_a_time, unit_of


@contextmanager
def holding_cursors(resources: Iterable[DltResource], future: FutureValues) -> Iterator[None]:
    """A resource makes its incremental when it is called, so that is found each time that the pipe binds it."""
    patched: list[tuple[Any, str]] = []

    def patch(owner: Any, name: str, function: Any) -> None:
        vars(owner)[name] = function
        patched.append((owner, name))

    def watch_when_bound(step: Any) -> None:
        bind = step.bind

        def bind_and_watch(pipe: Pipe) -> Any:
            bound, incremental = bind(pipe), getattr(step, "_incremental", step)
            if incremental is not None and "_get_transform" not in vars(incremental):
                patch(incremental, "_get_transform", _Cursor(incremental, future).transformer_for)
            return bound

        patch(step, "bind", bind_and_watch)

    for resource in resources:
        if (step := resource.incremental) is not None and "bind" not in vars(step):
            watch_when_bound(step)
    try:
        yield
    finally:
        for owner, name in patched:
            vars(owner).pop(name, None)


class _Cursor:
    """Looks at each page of rows before dlt does. Only a page that may have a future time is followed row by row."""

    def __init__(self, incremental: Any, future: FutureValues) -> None:
        self._incremental, self._get_transform, self.future = incremental, incremental._get_transform, future
        self._is_named_as_time = names_a_time(incremental.cursor_path)
        #: The value whose unit counts for a time that is a number: the stored cursor, or else the smallest so far.
        self._reference: Any = None
        self._unit_is_open = self._is_named_as_time

    def transformer_for(self, items: Any) -> Any:
        transformer = self._get_transform(items)
        is_watched = transformer.last_value_func is not min and transformer.end_value is None
        if not (is_watched and isinstance(transformer, JsonIncremental | ArrowIncremental)):
            return transformer
        page = items if isinstance(items, list) else [items]
        if self._unit_is_open:
            self._settle_unit(transformer, page)
        kind: type = _HoldingArrow
        if not isinstance(transformer, ArrowIncremental):
            kind = _HoldingJson if self._may_have_future(transformer, page) else JsonIncremental
        # Python reads an object's attributes more slowly once it was changed like this, so a healthy one is left alone.
        if kind is not JsonIncremental or type(transformer) is not JsonIncremental:
            vars(transformer)["cursor"], transformer.__class__ = self, kind
        return transformer

    def is_future(self, value: Any) -> bool:
        return self.future.has(value) or (self._is_named_as_time and self.future.has_number(value, self._reference))

    def _may_have_future(self, transformer: Any, page: list[Any]) -> bool:
        try:
            latest = max(map(itemgetter(transformer.cursor_path), page))
            is_plain = transformer._compiled_cursor_path is None and transformer.last_value_func is max
            return not is_plain or latest != latest or self.is_future(latest)
        except Exception:  # a missing value, a model or a path: dlt knows how to read those
            return True

    def _settle_unit(self, transformer: Any, page: list[Any]) -> None:
        """If seconds come after milliseconds, the rows so far were in the future, and the cursor goes back."""
        if unit_of(start := transformer.start_value):
            self._reference, self._unit_is_open = start, False
            return
        seen = transformer.last_value
        if transformer.last_value_func is not max or (seen is not None and as_number(seen) is None):
            self._unit_is_open = False
            return
        earlier, least = self._reference, least_time([value for item in page for value in _values(transformer, item)])
        if least is None or self.future.has_number(least, None):  # 3000000000 may as well be milliseconds in 1970
            return
        self._reference = least if earlier is None else least_time([earlier, least])
        if earlier is not None and self.is_future(earlier) and self.is_future(seen):
            self.future.note(transformer.resource_name, [earlier])
            _move_back(transformer, start, [], set(transformer.start_unique_hashes), True, _is_legacy(transformer))
            self._incremental._cached_state["last_value"] = start  # with a lag, dlt takes the later of the two


def _values(transformer: Any, item: Any) -> list[Any]:
    """Those of a row or a table that may be its least time. dlt says what is wrong with one that lacks the cursor."""
    if not isinstance(transformer, ArrowIncremental):
        return [] if item is None else [transformer.find_cursor_value(item)]
    import pyarrow as pa
    import pyarrow.compute as pc

    try:
        column = item[transformer.cursor_path]
        least = pc.min(column if hasattr(column, "to_pylist") else pa.array(column)).as_py()
    except Exception:
        return []
    return [least] if unit_of(least) or as_number(least) is None else _as_list(column)


def _as_list(column: Any) -> Any:
    return column.to_pylist() if hasattr(column, "to_pylist") else column.to_list()


class _HoldingJson(JsonIncremental):
    cursor: _Cursor

    def __call__(self, row: Any) -> Any:
        before = self.last_value, self.last_rows, self.unique_hashes, self.seen_data, _is_legacy(self)
        result = JsonIncremental.__call__(self, row)
        is_ahead = (value := self.last_value) is not before[0] and self.cursor.is_future(value)
        # A function of the user's may make a cursor that no row has.
        if is_ahead and value == self.find_cursor_value(row) and _move_back(self, *before):
            self.cursor.future.note(self.resource_name, [value])
        return result


class _HoldingArrow(ArrowIncremental):
    cursor: _Cursor

    def __call__(self, table: Any) -> Any:
        before = self.last_value, self.last_rows, set(self.unique_hashes), self.seen_data, _is_legacy(self)
        result, is_future = ArrowIncremental.__call__(self, table), self.cursor.is_future
        if self.last_value is not before[0] and is_future(self.last_value) and _move_back(self, *before):
            values = _as_list(table[self.cursor_path])
            others = [not is_future(value) for value in values]
            self.cursor.future.note(self.resource_name, list(filter(is_future, values)))
            ArrowIncremental.__call__(self, table.loc[others] if hasattr(table, "loc") else table.filter(others))
        return result


def _is_legacy(transformer: Any) -> bool | None:
    return getattr(transformer, "unique_hashes_legacy", None)


def _move_back(transformer: Any, value: Any, rows: Any, hashes: Any, had_data: bool, is_legacy: bool | None) -> bool:
    """Says whether the cursor had moved. With its first row, dlt may only have changed the cursor's time zone."""
    value = value if had_data else transformer.start_value
    if transformer.last_value == value:
        return False
    vars(transformer).update(last_value=value, last_rows=rows, unique_hashes=hashes, unique_hashes_legacy=is_legacy)
    return True
