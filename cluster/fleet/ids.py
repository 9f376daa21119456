"""The ids that Mesos's clients know the cluster and its agents by. An agent keeps its id for as long as its row."""

import re
from functools import cache

from cluster.tenancy.installation import installation


@cache
def master_id() -> str:
    return str(installation().cluster_id)


def agent_id(pk: int) -> str:
    return f"{master_id()}-S{pk}"


def agent_pk(id: str) -> int | None:
    """None if it cannot be an agent of this cluster."""
    match = re.fullmatch(rf"{master_id()}-S([1-9][0-9]{{0,17}})", id)
    return int(match[1]) if match else None
