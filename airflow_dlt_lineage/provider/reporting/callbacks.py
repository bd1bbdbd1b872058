"""What ``on_heal``, ``on_notice`` and ``on_refusal`` take."""

from collections.abc import Callable, Sequence
from typing import Any

Callback = Callable[[Any], Any]
Callbacks = Callback | Sequence[Callback] | None


def listed(callbacks: Callbacks) -> list[Callback]:
    return [callbacks] if callable(callbacks) else list(callbacks or ())
