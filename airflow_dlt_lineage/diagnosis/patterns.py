"""Regular expressions that are compiled on first use. A healthy run imports these rules and needs none of them."""

import re
from typing import Any, cast


class _Lazy:
    def __init__(self, source: str, flags: int) -> None:
        self._source, self._flags = source, flags

    def __getattr__(self, name: str) -> Any:
        found = vars(self)[name] = getattr(re.compile(self._source, self._flags), name)
        return found


def lazy(source: str, flags: int = 0) -> re.Pattern[str]:
    """Has a pattern's methods, and cannot be passed to the functions of ``re``."""
    return cast(re.Pattern[str], _Lazy(source, flags))
