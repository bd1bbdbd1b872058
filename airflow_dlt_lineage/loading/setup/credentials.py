"""Carries any google-auth credential to dlt.

dlt's own classes reject impersonated and metadata-server credentials, or let a staging bucket be written under the
worker's identity instead.
"""

import dataclasses
from typing import Annotated, Any

from dlt.common.configuration import NotResolved, configspec
from dlt.common.configuration.specs import GcpServiceAccountCredentials


@configspec
class _GoogleAuthCredentials(GcpServiceAccountCredentials):
    # A field, because dlt copies credentials field by field.
    native: Annotated[Any, NotResolved()] = dataclasses.field(default=None, repr=False, compare=False)

    def to_native_credentials(self) -> Any:
        return self.native

    def to_gcs_credentials(self) -> dict[str, Any]:
        return {"project": self.project_id, "token": self.native}

    def is_partial(self) -> bool:
        return False


def dlt_credentials(native: Any, project_id: str) -> GcpServiceAccountCredentials:
    """``native`` in the form that dlt's BigQuery and filesystem destinations take. It keeps refreshing itself."""
    credentials = _GoogleAuthCredentials()
    credentials.native = native
    credentials.project_id = project_id
    credentials.client_email = getattr(native, "service_account_email", None) or type(native).__name__
    credentials.resolve()
    return credentials
