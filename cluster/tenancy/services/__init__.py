"""Every change to roles, people and tokens. Each checks the level, validates, writes and audits."""

from cluster.tenancy.services.people import create_user, delete_user, ensure_admin, find_user, update_user, user_fields
from cluster.tenancy.services.roles import (
    create_role,
    delete_role,
    ensure_roles,
    find_roles,
    replace_role,
    role_fields,
    role_warnings,
    update_role,
    warnings_by_role,
)
from cluster.tenancy.services.tokens import (
    create_join_token,
    create_token,
    find_token,
    is_join_token,
    issue_token,
    revoke_token,
    tokens_kept_by,
    update_token,
    use_token,
    user_for_token,
)

__all__ = [
    "create_join_token",
    "create_role",
    "create_token",
    "create_user",
    "delete_role",
    "delete_user",
    "ensure_admin",
    "ensure_roles",
    "find_roles",
    "find_token",
    "find_user",
    "is_join_token",
    "issue_token",
    "replace_role",
    "revoke_token",
    "role_fields",
    "role_warnings",
    "tokens_kept_by",
    "update_role",
    "update_token",
    "update_user",
    "use_token",
    "user_fields",
    "user_for_token",
    "warnings_by_role",
]
