"""Stops each resource of a source after some rows. dlt's own limit leaves out transformers and their parents."""

from collections.abc import Iterator
from functools import wraps
from itertools import takewhile
from typing import Any

from dlt.extract import DltSource
from dlt.extract.items_transform import LimitItem


class Sample(LimitItem):
    """The last step of one resource. ``sql_database`` finds it, and puts its limit in the query."""

    def __init__(self, limit: int | None) -> None:
        super().__init__(limit, None, count_rows=True)
        self.count, self.exhausted = 0, False

    def bind(self, pipe: Any) -> "Sample":
        super().bind(pipe)
        if pipe.has_parent:
            transform = pipe.gen

            @wraps(transform)
            def until_full(*args: Any, **kwargs: Any) -> Any:
                items = None if self.exhausted else transform(*args, **kwargs)
                return takewhile(lambda _: not self.exhausted, items) if isinstance(items, Iterator) else items

            pipe.replace_gen(until_full)
        return self

    def __call__(self, item: Any, meta: Any = None) -> Any:
        room = self.max_items - self.count
        is_page = isinstance(item, list) or hasattr(item, "shape")
        return super().__call__(item[:room] if is_page and 0 < room < len(item) else item, meta)


def sample(source: DltSource, limit: int | None) -> dict[str, Sample]:
    """Edits ``source``. A limit that a resource has already stays in force."""
    samples = {}
    for pipe in {id(pipe): pipe for pipe in source.resources.extracted_pipes}.values():
        if isinstance(pipe.gen, list | tuple):  # the caller's own rows, which a map may edit in place
            pipe.replace_gen(map(_copied, pipe.gen))
        samples[pipe.name] = Sample(limit)
        pipe.append_step(samples[pipe.name])
    return samples


def _copied(item: Any) -> Any:
    if type(item) is dict:
        return {key: _copied(value) for key, value in item.items()}
    return list(map(_copied, item)) if type(item) is list else item
