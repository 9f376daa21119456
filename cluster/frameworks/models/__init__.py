from cluster.frameworks.models.events import Notice, Update
from cluster.frameworks.models.executors import Executor, ExecutorMessage, ExecutorTask
from cluster.frameworks.models.frameworks import Capability, Framework, FrameworkState
from cluster.frameworks.models.offers import Filter, InverseOffer, Offer, Rescission
from cluster.frameworks.models.tasks import LIVE, TERMINAL, FrameworkTask, TaskState

__all__ = [
    "LIVE",
    "TERMINAL",
    "Capability",
    "Executor",
    "ExecutorMessage",
    "ExecutorTask",
    "Filter",
    "Framework",
    "FrameworkState",
    "FrameworkTask",
    "InverseOffer",
    "Notice",
    "Offer",
    "Rescission",
    "TaskState",
    "Update",
]
