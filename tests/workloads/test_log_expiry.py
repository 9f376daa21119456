from datetime import timedelta

from django.utils import timezone

from cluster.workloads.logs import EXPIRED, expire_logs, read_log
from cluster.workloads.models import Task
from tests.support.attempts import append_log, end, register, running


def test_only_the_logs_of_tasks_that_ended_long_ago_go(admin, settings):
    settings.KEEP_LOGS = 24 * 3600
    old, recent, live = running(admin, register("node-1").agent, count=3)
    for task in (old, recent, live):
        append_log(task.pk, 1, 0, b"words")
    for task, hours in ((old, 25), (recent, 23)):
        end(task, exit_code=0)
        Task.objects.filter(pk=task.pk).update(ended_at=timezone.now() - timedelta(hours=hours))

    expire_logs(timezone.now())

    assert [b"".join(read_log(task)) for task in Task.objects.all()] == [EXPIRED, b"words", b"words"]
