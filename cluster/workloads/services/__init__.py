"""Every change that people make to jobs. Each checks the level, validates, writes and audits."""

from cluster.workloads.services.cancelling import cancel_job
from cluster.workloads.services.priority import set_priority
from cluster.workloads.services.submission import MOST_JOBS, MOST_LIST_TASKS, accept_jobs, submit_job, submit_jobs

__all__ = ["MOST_JOBS", "MOST_LIST_TASKS", "accept_jobs", "cancel_job", "set_priority", "submit_job", "submit_jobs"]
