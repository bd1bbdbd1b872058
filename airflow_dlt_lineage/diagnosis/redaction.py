"""Removes secrets from text that is about to be logged or stored."""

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


def lower(text: str) -> str:
    """Lower-case `text` so that every character keeps its position ("İ" alone would become two)."""
    return text.replace("İ", "i").lower()


def redact(text: str) -> str:
    """Return `text` with passwords, tokens, URL signatures and private keys replaced by `***`, in linear time."""
    lowered = lower(text)
    spans = sorted(match.span(match.lastindex or 0) for secret in _SECRETS for match in secret.finditer(lowered))
    pieces = []
    position = 0
    for start, end in spans:
        if start >= position:
            pieces += [text[position:start], _MASK]
        position = max(position, end)
    return "".join([*pieces, text[position:]])
