"""Removes secrets from text that is about to be logged or stored."""

import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from urllib.parse import quote, unquote

from airflow_dlt_lineage.diagnosis.patterns import lazy

_MASK = "***"
_NAMES = [
    "password",
    "passwd",
    "passphrase",
    "pwd",
    "secret",
    "token",
    "apikey",
    "api_key",
    "api-key",
    "private_key",
    "privatekey",
    "private_key_id",
    "access_key",
    "accesskey",
    "secret_key",
    "secretkey",
    "account_key",
    "accountkey",
    "signature",
    "x-goog-credential",
    "x-amz-credential",
]
_VALUE = (
    r"(?:\\+\"(?P<escaped>[^\"\\]++)"
    r"|\"(?P<double>(?:[^\"\\\n]|\\.)++)"
    r"|'(?P<single>(?:[^'\\\n]|\\.)++)"
    r"|\{(?P<braced>(?:[^}\n]|\}\})++)"
    r"|(?P<bare>[^\s\"'&;,]++))"
)
# Each pattern starts with a literal, which `re` finds quickly, and never gives back what a repeat has taken.
# They run on lower-cased text; the group that matched last is the secret.
_SECRETS = [
    lazy(pattern)
    for pattern in (
        r"-----begin [a-z ]{0,20}private key(?: block)?-----((?:[^-]++|-(?!----))++)",
        r"://[^\s:/\"']{0,256}+:((?:[^\s@/\"]{0,256}+@){0,8}[^\s@/\"]{1,2048}+)(?=@)",
        r"authorization\\*+[\"']? ?[:=] ?\\*+[\"']?(?:bearer|basic|token) ([^\s\"'\\,]++)",
        r"bearer ([\w.~+/=-]{16,}+)",
        r"\?(?:key|sig)=([^\s\"'&]++)",
        r"&(?:key|sig|upload_id)=([^\s\"'&]++)",
        r"ya29\.([\w.-]++)",
        r"aiza([\w-]{35})",
        r"eyj(?<![\w-]eyj)([\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+)",
        *(rf"{name}(?:\\*+[\"'])? ?[:=] ?{_VALUE}" for name in _NAMES),
    )
]
_SECRET_NAME = lazy(rf"(?:{'|'.join(_NAMES)})s?$")
_IN_A_URL = lazy(r"\w://[^\s:/]*:([^\s/]+)@")
_WORD = lazy(r"[A-Za-z_]+|.{,7}")
_SHORTEST = 4
#: The secrets that this process has been told of, in each spelling.
_known: set[str] = set()
#: Other maskers, such as Airflow's, to tell of each new secret.
listeners: set[Callable[[str], None]] = set()


def remember(secret: str) -> None:
    """From now on ``redact`` masks this value, wherever it stands."""
    if len(secret) >= _SHORTEST and secret.lower() not in ("true", "false", "none", "null"):
        for listener in listeners if secret not in _known else ():
            listener(secret)
        _known.update((secret, quote(secret, safe=""), json.dumps(secret)[1:-1], repr(secret)[1:-1]))


def remember_by_name(name: str, value: object) -> None:
    """Remembers what settings hold under a secret's name, at any depth, and the passwords in their URLs."""
    if isinstance(value, str) and value.startswith("{"):
        with suppress(ValueError):
            value = json.loads(value)
    if isinstance(value, Mapping):
        for key, item in list(value.items()):
            remember_by_name(str(key), item)
    elif isinstance(value, list | tuple):
        for item in value:
            remember_by_name(name, item)
    elif isinstance(value, str):
        if in_a_url := _IN_A_URL.search(value):
            remember(unquote(in_a_url[1]))
        elif _SECRET_NAME.search(name.lower()):
            remember(value)


def _known_spans(text: str, *, words: bool) -> list[tuple[int, int]]:
    """A secret that is short or a plain word counts only where it stands alone."""
    spans = []
    for secret in (secret for secret in _known.copy() if secret in text):
        is_word = _WORD.fullmatch(secret)
        if words or not is_word:
            pattern = rf"{re.escape(secret)}(?<![^\W_]{re.escape(secret)})(?![^\W_])" if is_word else re.escape(secret)
            spans += [match.span() for match in re.finditer(pattern, text)]
    return spans


def lower(text: str) -> str:
    """Lower-case `text` so that every character keeps its position ("İ" alone would become two)."""
    return text.replace("İ", "i").lower()


def redact(text: str, *, words: bool = True) -> str:
    """Return `text` with passwords, tokens, URL signatures and private keys replaced by `***`, in linear time.

    Without `words`, a remembered secret that could also be a table's name stays, for a text that is yet to be read.
    """
    lowered = lower(text)
    by_shape = (match.span(match.lastindex or 0) for secret in _SECRETS for match in secret.finditer(lowered))
    spans = sorted((*by_shape, *_known_spans(text, words=words)))
    return _masked(text, spans)


def without_known(text: str) -> str:
    """Masks the remembered secrets alone, before a text is unescaped in a way that would alter them."""
    return _masked(text, sorted(_known_spans(text, words=False)))


def _masked(text: str, spans: list[tuple[int, int]]) -> str:
    pieces = []
    position = 0
    for start, end in spans:
        if start >= position:
            pieces += [text[position:start], _MASK]
        position = max(position, end)
    return "".join([*pieces, text[position:]])
