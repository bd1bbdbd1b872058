"""Adds the tests' users to the FAB auth manager's tables. Run it in Airflow's environment."""

from airflow.providers.fab.auth_manager.cli_commands.utils import get_application_builder

from tests.ui.conftest import PASSWORD

READS = ("Website", "Plugins", "DAG Runs", "Task Instances", "XComs", "HITL Detail", "DAG Versions")
BILLING = [("can_read", "DAG:billing"), ("can_edit", "DAG:billing"), ("can_edit", "DAG Runs")]
ROLES = {
    "Billing": [*BILLING, ("can_edit", "Task Instances"), *(("can_read", name) for name in READS)],
    "NoXComs": [("can_read", name) for name in ("DAGs", *READS) if name != "XComs"],
}
#: FAB numbers them from 1, and ``approvers`` go by those ids.
USERS = {"admin": "Admin", "viewer": "Viewer", "accountant": "Billing", "auditor": "NoXComs"}

with get_application_builder() as builder:
    security = builder.sm
    for name, permissions in ROLES.items():
        role = security.add_role(name)
        for permission in permissions:
            security.add_permission_to_role(role, security.create_permission(*permission))
    for name, role_name in USERS.items():
        assert security.add_user(name, name, "", f"{name}@example.org", security.find_role(role_name), PASSWORD)
