"""Says why a preview could not be made, in words that are fit for a pull request."""

import sysconfig
import traceback
from pathlib import Path

from dlt.common.configuration.exceptions import ConfigFieldMissingException, InvalidNativeValue
from dlt.destinations.exceptions import DestinationConnectionError

from airflow_dlt_lineage.diagnosis import Verdict, classify
from airflow_dlt_lineage.errors import SetupError, UnhealableError

FROM_SOURCE = "The preview met this while it read the source."
WITHHELD = "The message is left out, since it may quote a row."

_LIBRARIES = (*(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")), str(Path(__file__).parents[2]))


def described(error: Exception) -> tuple[Verdict | None, str]:
    """No verdict for a bad argument or setting."""
    chain = causes(error)
    if isinstance(error, SetupError):
        return None, str(error)
    if isinstance(error, UnhealableError) and not error.trigger:
        return None, " ".join(f"{refusal.cause} {refusal.way_out}" for refusal in error.refusals)
    for link in chain:
        if isinstance(link, ConfigFieldMissingException):
            return None, f"dlt's configuration lacks {', '.join(link.fields)}, for {link.spec_name}."
        if isinstance(link, InvalidNativeValue):  # its text may quote the secret
            return None, f"The credentials are not in a form that {link.spec.__name__} reads."
    found, name = classify(error), type(chain[-1]).__name__
    if FROM_SOURCE in getattr(error, "__notes__", ()):
        kind = "" if found.verdict is Verdict.UNKNOWN else f" ({found.kind.replace('_', ' ')})"
        return found.verdict, f"The source failed with {name}{_place(chain)}{kind}. {WITHHELD}"
    if isinstance(chain[-1], DestinationConnectionError):  # its first sentence has no reason
        return found.verdict, f"The destination cannot be reached: {str(chain[-1].inner_exc).strip()}"
    return found.verdict, f"{name}: {found.message.removeprefix(f'{name}: ')}"


def causes(error: BaseException) -> list[BaseException]:
    """Outermost first."""
    chain = [error]
    while (cause := chain[-1].__cause__) and cause not in chain:
        chain.append(cause)
    return chain


def _place(chain: list[BaseException]) -> str:
    """The innermost line of the user's own code."""
    frames = (frame for link in reversed(chain) for frame in reversed(traceback.extract_tb(link.__traceback__)))
    own = next((frame for frame in frames if not frame.filename.startswith((*_LIBRARIES, "<"))), None)
    return f" at {Path(own.filename).name}, line {own.lineno}" if own else ""
