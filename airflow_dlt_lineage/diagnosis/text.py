"""Undoes what clients, loggers and terminals do to a message, and hides the parts that are the user's own words."""

import html
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

from airflow_dlt_lineage.diagnosis.patterns import lazy
from airflow_dlt_lineage.diagnosis.redaction import lower, redact, without_known

MAX_MESSAGE_LENGTH = 500
_MAX_REREAD_LENGTH = 100_000

_ESCAPE = lazy(r"\\\\*+(u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|033|[nrt\"'/`])?")
_BYTES_LINE_END = lazy(r"\\n['\"](?=\r?\n)")  # a pod's output, logged as one bytes literal a line
_SHORT_ESCAPES = {"n": "\n", "r": "\n", "t": " ", "033": "\x1b"}
_ENTITY = lazy(r"&(?:amp;)?(#\d{1,6}|#x[0-9a-fA-F]{1,5}|[a-z]{2,6});")
_COLOUR = lazy(r"\x1b\[[0-9;]{0,30}[A-Za-z]")
_BREAK = lazy(r"\r\n?|<br ?/?>")
_BOX_EDGE = lazy(r"[│┃](?=\n|\Z)")
_LINE_PREFIX = lazy(
    r"""\n(?:[ \t]*+(?:
        \[?(?:\d{4}[-/]\d\d[-/]\d\d(?:T|,?[ ])|\d\d/\d\d/\d\d[ ])?\d\d:\d\d:\d\d(?:[.,]\d{1,9})?
            (?:Z|[ ]?[+-]\d\d:?\d\d|[ ]UTC)?\]?(?:[ ](?:stdout|stderr)[ ][FP])?
        | \{[\w.]{1,60}:\d{1,6}\}
        | \[(?:base|[\w.-]{1,40}:\d{1,6}|(?i:info|warn|warning|error|debug)[ ]{0,6})\]
        | (?:INFO|WARNING|WARN|ERROR|DEBUG|CRITICAL)(?:[ ]{1,4}-|:[\w.]{1,60}:|(?=[ ]))
        | [\w.-]{1,60}[-_]\d{1,3}[ ]{1,20}\|
        | \|\[[A-Z]{4,8}\](?:\|[^|\n]{0,80}+){5}\|
        | -[ ][\w.]{1,60}[ ]-(?=[ ][A-Z]{4,8}[ ]-)
        | //|--(?=[ ])|[\#>|│┃!]|-(?=[ ])|b['"]
    )){1,8}+""",
    re.VERBOSE,
)
_SPACES = lazy(r"[^\S\n]{2,}|[^\S\n ]")
_LINE_ENDS = lazy(r"\n[ \n]++")
_BROKEN_AT_DASH = lazy(r"-(?<=\w-)\n(?=\w)")

# Rows, values and SQL that servers and clients echo. The group is hidden from the rules.
_ECHOES = [
    lazy(pattern)
    for pattern in (
        r"could not parse ['\"]((?:(?!could not parse).){0,1000}?)['\"] as ",
        r"could not convert string ['\"]((?:(?!could not convert).){0,1000}?)['\"] to ",
        r"could not convert value '((?:(?!could not convert).){0,1000}?)' to ",
        r"value\)?: ?((?:(?!value: | \[invalid\]|"
        r"['\"] ?[,}]|; reason:|; (?:line_number|byte_offset)| file: | field: |\. [a-z]{2}| error while| json pars)"
        r"[^{}]){1,300}+)",
        r"value ['\"`]([^'\"`]{1,1000}+)",
        r"string literal ['\"]([^'\"]{1,1000}+)",
        r"invalid (?:date|datetime|time|timestamp)(?: string)?:? ['\"]([^'\"]{1,1000}+)",
        r"invalid field name ['\"]([^'\"]{1,300}+)",
        r"invalid input syntax for (?:type )?[a-z ]{1,40}: \"([^\"]{1,1000}+)",
        r"failing row contains \(((?:(?!failing row).){0,2000}?)\)\.",
        r"\)=\(([^=]{0,1000}?)\) (?:already exists|is )",
        r"\[sql: ((?:(?!\[sql: ).){0,4000}?)\] (?:\[parameters|\(background)",
        r"line \d{1,6}: (.{0,200}?) \^",
        *(rf" {keyword} ?\(?'([^']{{1,500}}+)'" for keyword in ("like", "then", "else", "values", "select")),
        *(rf" {keyword} [\w.`]{{1,100}}+ ?= ?'([^']{{1,500}}+)'" for keyword in ("where", "and", "set")),
        r"/\*((?:(?!/\*).){0,500}?)\*/",
    )
]
_NOISE = lazy(
    r'^ *File "[^"\n]{1,500}", line \d{1,7}, in \S{1,200}(?:\n(?! *File "|[\w.]{1,200}(?:: |$))[^\n]{0,300})?'
    r"|^[ \t]*at [\w$./<>]{1,300}\([^()\n]{0,200}\)"
    r"|has been queued for retry.{0,200}?abort the package|Exiting retry loop.{0,100}?retry this job"
    r"|Pending packages are left in the pipeline[^\n]{0,500}",
    re.M,
)
_SQL_HEADING = "-----Query Job SQL Follows-----"
_SQL_LISTING = lazy(_SQL_HEADING + r"(?:\n(?:\d{1,6}:|\.|\|)[^\n]*+)*+")
_SENTENCE_START = lazy(r"(?s:.*)(?:[.!;] |\n|[\"'] ?: ?[\"']|\([\"']|message: ['\"]?|print=false: )", re.IGNORECASE)
_SENTENCE_END = lazy(r"(?<=[.!])\s(?!\()|\n(?=[A-Z<{-]|\[\{)|[\"'](?:, ?(?:[\"'\n]|\w+: )|\s?[})\]])|; reason:")
# In one of Google's error entries, printed as JSON or as a dict.
_REASON_KEY = lazy(r"[\"']reason[\"'] ?: ?[\"']")
_ENTRY_MESSAGE = lazy(r"[\"']message[\"'] ?: ?([\"'])((?s:.){1,2000}?)\1(?=, ?[\"']\w+[\"'] ?:|\s?\})")


@dataclass(frozen=True)
class Text:
    """A message, twice: `shown` for people and `plain` for patterns, with the same character positions."""

    shown: str
    plain: str

    @cached_property
    def gist(self) -> str:
        """``plain``, less stack frames and what dlt says of any error: both speak of retries, locks and timeouts."""
        kept, position = [], 0
        for noise in _NOISE.finditer(self.shown):
            kept.append(self.plain[position : noise.start()])
            position = noise.end()
        return " ".join([*kept, self.plain[position:]])

    def sentence(self, start: int, end: int) -> str:
        """The sentence around a span. The reason of an error entry is no sentence, and stands for its message."""
        begin, stop = self.sentence_span(start, end)
        reason = _REASON_KEY.search(self.shown, begin, stop)
        return shorten((reason and self._entry_message(reason.start())) or self.shown[begin:stop])

    def _entry_message(self, position: int) -> str | None:
        """With no message of its own, the line before the entry, or else the whole entry."""
        if (begin := self.shown.rfind("{", 0, position)) < 0:
            return None
        end = self.shown.find("}", position) + 1 or len(self.shown)
        if (said := _ENTRY_MESSAGE.search(self.shown, begin)) and said.start() < end:
            return said[2]
        before = self.shown[max(0, begin - MAX_MESSAGE_LENGTH) : begin]
        return before[:-2].rpartition("\n")[2] if before.endswith("\n[") else self.shown[begin:end]

    def sentence_span(self, start: int, end: int) -> tuple[int, int]:
        before = _SENTENCE_START.match(self.shown, max(0, start - 160), start)
        begin = before.end() if before else 0 if start <= 160 else start
        after = _SENTENCE_END.search(self.shown, max(start, end - 1), end + MAX_MESSAGE_LENGTH)
        return begin, after.start() if after else end + MAX_MESSAGE_LENGTH


def shorten(message: str) -> str:
    """Put a message on one line of bounded length."""
    line = " ".join(message[: 4 * MAX_MESSAGE_LENGTH].split())
    if len(line) <= MAX_MESSAGE_LENGTH:
        return line
    whole = line.rfind(". ", MAX_MESSAGE_LENGTH // 2, MAX_MESSAGE_LENGTH)
    return line[: whole + 1] if whole > 0 else line[: MAX_MESSAGE_LENGTH - 1] + "…"


def readings(raw: str) -> Iterator[Text]:
    """Yield the message as its server wrote it, the likelier reading first.

    A line break usually stands for a space, but a terminal also breaks inside words, so both are tried.
    """
    decoded = _decode(without_known(raw))
    candidates = [_LINE_PREFIX.sub("\n", "\n" + decoded)[1:]]
    if "\n" in decoded and len(decoded) <= _MAX_REREAD_LENGTH:
        head, _, _ = candidates[0].partition(_SQL_HEADING)
        *full_lines, _ = head.rstrip().split("\n")
        cut_at_fixed_width = len(full_lines) > 1 and len({len(line) for line in full_lines}) == 1
        candidates.insert(0 if cut_at_fixed_width else 1, _NOISE.sub("", head).replace("\n", ""))
        if bare := _without_shared_prefix(decoded):
            candidates.insert(0 if bare.count("\n") > 1 else 1, bare)
    for candidate in dict.fromkeys(candidates):
        shown = redact(_SQL_LISTING.sub("", _fold(candidate)), words=False)
        yield Text(shown, _hide_echoes(lower(shown).replace("\n", " ")))


def _without_shared_prefix(text: str) -> str | None:
    """Strip a log prefix of an unlisted format: what all lines begin with, but for its digits."""
    lines = [line for line in text.split("\n") if line.strip()]
    columns = zip(*(re.sub(r"\d", "0", line[:200]) for line in lines), strict=False)
    shared = "".join(column[0] for column in takewhile(lambda column: len(set(column)) == 1, columns))
    prefix = re.match(r".*(?:[^\w\s'\"({.,]\s+|\|)", shared)
    return "\n".join(line[prefix.end() :] for line in lines) if prefix and len(lines) > 1 else None


def _decode(text: str) -> str:
    text = _ESCAPE.sub(_unescape, _BYTES_LINE_END.sub("", text))
    text = _ENTITY.sub(lambda match: html.unescape(f"&{match[1]};"), text)
    text = _BOX_EDGE.sub("", _BREAK.sub("\n", _COLOUR.sub("", text)))
    for curly, straight in zip("\u2018\u2019\u201c\u201d", "''\"\"", strict=True):
        text = text.replace(curly, straight)
    # Escaped surrogate pairs become one character; lone ones could not be printed or stored.
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _unescape(match: re.Match[str]) -> str:
    code = match[1]
    if code is None:
        return match[0]
    if code[0] in "ux":
        return chr(int(code[1:], 16))
    return _SHORT_ESCAPES.get(code, code)


def _fold(text: str) -> str:
    text = _LINE_ENDS.sub("\n", _SPACES.sub(" ", text).replace(" \n", "\n"))
    return _BROKEN_AT_DASH.sub("-", text).strip()


def _hide_echoes(plain: str) -> str:
    for echo in _ECHOES:
        plain = echo.sub(_blank, plain)
    return plain


def _blank(match: re.Match[str]) -> str:
    start, end = match.span(1)
    return match.string[match.start() : start] + "_" * (end - start) + match.string[end : match.end()]
