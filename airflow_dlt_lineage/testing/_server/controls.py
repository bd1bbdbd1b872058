"""The request log, and the faults and holds that a test asks for."""

import re
from dataclasses import dataclass, field

from .errors import ApiError, Json

#: In the record of a request under way: the error to send in place of its answer.
LOST = "lost"


@dataclass
class Rule:
    """Applies to `times` matching requests (None: all), once `after` of them have gone by."""

    kind: str | None
    match: str | None
    times: int | None
    after: int
    error: ApiError | None = None
    on_submit: bool = False
    answer_lost: bool = False
    #: How many statements a held query has run.
    statements: int = 0

    def takes(self, record: Json) -> bool:
        if self.times == 0 or self.kind not in (None, record["kind"]):
            return False
        subjects = [record[key] for key in ("sql", "table") if record.get(key)] or [record["path"]]
        if self.match and not any(re.search(self.match, subject, re.DOTALL) for subject in subjects):
            return False
        if self.after:
            self.after -= 1
            return False
        if self.times is not None:
            self.times -= 1
        return True


@dataclass
class Controls:
    log: list[Json] = field(default_factory=list)
    faults: list[Rule] = field(default_factory=list)
    holds: list[Rule] = field(default_factory=list)
    cancelled: list[str] = field(default_factory=list)
    latency: float = 0
    #: When each object was last written, while that is limited.
    object_writes: dict[str, float] = field(default_factory=dict)

    def fault(self, record: Json) -> Rule | None:
        """The fault that stops this request. One that only loses the answer is noted in the record instead."""
        rule = next((rule for rule in self.faults if rule.takes(record)), None)
        if rule and rule.answer_lost:
            record[LOST] = rule.error
            return None
        return rule

    def hold(self, record: Json) -> Rule | None:
        return next((rule for rule in self.holds if rule.takes(record)), None)
