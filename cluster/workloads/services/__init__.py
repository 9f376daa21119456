"""Every change that people make to jobs. Each checks the level, validates, writes and audits."""

from cluster.workloads.services.cancelling import cancel_job
from cluster.workloads.services.submission import MOST_JOBS, MOST_LIST_TASKS, accept_jobs, submit_job, submit_jobs

__all__ = ["MOST_JOBS", "MOST_LIST_TASKS", "accept_jobs", "cancel_job", "submit_job", "submit_jobs"]
