import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("cycles", "0001_initial"),
        ("fleet", "0001_initial"),
        ("workloads", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Executor",
            fields=[
                (
                    "job",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="executor",
                        serialize=False,
                        to="workloads.job",
                    ),
                ),
                ("mesos_id", models.CharField(max_length=255)),
                ("info", models.JSONField()),
                ("is_default", models.BooleanField(default=False)),
                ("last_sent", models.BigIntegerField(default=0)),
                ("last_heard", models.BigIntegerField(default=0)),
                (
                    "agent",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="executors",
                        to="fleet.agent",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="ExecutorMessage",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("number", models.BigIntegerField()),
                ("data", models.BinaryField()),
                (
                    "executor",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="messages", to="frameworks.executor"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="ExecutorTask",
            fields=[
                (
                    "job",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="handed",
                        serialize=False,
                        to="workloads.job",
                    ),
                ),
                ("group", models.BigIntegerField(db_index=True, null=True)),
                ("last_heard", models.PositiveIntegerField(default=0)),
                (
                    "executor",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="tasks", to="frameworks.executor"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Framework",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("mesos_id", models.CharField(max_length=255, unique=True)),
                ("name", models.CharField(max_length=255)),
                ("revision", models.BigIntegerField(db_index=True)),
                ("roles", models.JSONField()),
                ("suppressed", models.JSONField(default=list)),
                ("capabilities", models.JSONField(default=list)),
                ("connected", models.BooleanField(default=False)),
                ("removed_at", models.DateTimeField(null=True)),
                ("info", models.JSONField(default=dict)),
                ("registered_at", models.DateTimeField(auto_now_add=True)),
                ("reregistered_at", models.DateTimeField(null=True)),
                ("stream_digest", models.CharField(blank=True, max_length=64)),
                ("login_digest", models.CharField(blank=True, max_length=64)),
                ("anonymous", models.BooleanField(default=False)),
                ("vouched", models.BooleanField(default=False)),
                ("farewell", models.TextField(blank=True)),
                ("seen_at", models.DateTimeField(null=True)),
                ("patience", models.FloatField(default=0)),
                (
                    "owner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="frameworks",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "pool",
                    models.ForeignKey(
                        default="default",
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="cycles.pool",
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Filter",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("revision", models.BigIntegerField(db_index=True)),
                ("role_name", models.CharField(max_length=255)),
                ("parcel", models.JSONField()),
                ("until", models.DateTimeField(db_index=True)),
                (
                    "agent",
                    models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name="+", to="fleet.agent"),
                ),
                (
                    "framework",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="filters", to="frameworks.framework"
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="executor",
            name="framework",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="executors",
                to="frameworks.framework",
            ),
        ),
        migrations.CreateModel(
            name="FrameworkTask",
            fields=[
                (
                    "job",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="launch",
                        serialize=False,
                        to="workloads.job",
                    ),
                ),
                ("parcel", models.JSONField()),
                ("mesos_id", models.CharField(max_length=255)),
                ("agent_number", models.BigIntegerField(default=0)),
                ("executor_id", models.CharField(blank=True, max_length=255)),
                ("account", models.CharField(blank=True, max_length=64)),
                ("info", models.JSONField(default=dict)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("TASK_STAGING", "Staging"),
                            ("TASK_STARTING", "Starting"),
                            ("TASK_RUNNING", "Running"),
                            ("TASK_KILLING", "Killing"),
                            ("TASK_FINISHED", "Finished"),
                            ("TASK_FAILED", "Failed"),
                            ("TASK_KILLED", "Killed"),
                            ("TASK_ERROR", "Error"),
                            ("TASK_LOST", "Lost"),
                            ("TASK_DROPPED", "Dropped"),
                            ("TASK_UNREACHABLE", "Unreachable"),
                            ("TASK_GONE", "Gone"),
                            ("TASK_GONE_BY_OPERATOR", "Gone By Operator"),
                            ("TASK_UNKNOWN", "Unknown"),
                        ],
                        default="TASK_STAGING",
                        max_length=25,
                    ),
                ),
                ("statuses", models.JSONField(default=list)),
                ("revision", models.BigIntegerField(db_index=True, default=0)),
                (
                    "framework",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="tasks",
                        to="frameworks.framework",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="InverseOffer",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("number", models.BigIntegerField(db_index=True)),
                ("revision", models.BigIntegerField(db_index=True)),
                ("window_start", models.DateTimeField()),
                ("window_end", models.DateTimeField(null=True)),
                ("refused_until", models.DateTimeField(null=True)),
                (
                    "answer",
                    models.CharField(blank=True, choices=[("ACCEPT", "Accept"), ("DECLINE", "Decline")], max_length=10),
                ),
                ("changed_at", models.DateTimeField()),
                (
                    "agent",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="inverse_offers", to="fleet.agent"
                    ),
                ),
                (
                    "framework",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="inverse_offers",
                        to="frameworks.framework",
                    ),
                ),
            ],
            options={
                "ordering": ["number"],
            },
        ),
        migrations.CreateModel(
            name="Notice",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("event", models.JSONField()),
                (
                    "framework",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="notices", to="frameworks.framework"
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Offer",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("number", models.BigIntegerField()),
                ("revision", models.BigIntegerField()),
                ("role_name", models.CharField(max_length=255)),
                ("parcel", models.JSONField()),
                ("gpus", models.JSONField(default=list)),
                ("lent", models.BooleanField(default=False)),
                ("made_at", models.DateTimeField()),
                ("window_start", models.DateTimeField(null=True)),
                ("window_end", models.DateTimeField(null=True)),
                (
                    "agent",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="offers", to="fleet.agent"
                    ),
                ),
                (
                    "framework",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="offers", to="frameworks.framework"
                    ),
                ),
                (
                    "pool",
                    models.ForeignKey(
                        db_index=False,
                        default="default",
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="cycles.pool",
                    ),
                ),
            ],
            options={
                "ordering": ["number"],
            },
        ),
        migrations.CreateModel(
            name="Rescission",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("number", models.BigIntegerField()),
                ("inverse", models.BooleanField(default=False)),
                (
                    "framework",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="rescissions",
                        to="frameworks.framework",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Update",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("operation_id", models.CharField(blank=True, max_length=255)),
                ("uuid", models.CharField(blank=True, db_index=True, max_length=24)),
                ("status", models.JSONField()),
                ("due_at", models.DateTimeField()),
                ("sent_at", models.DateTimeField(null=True)),
                ("times_sent", models.PositiveIntegerField(default=0)),
                (
                    "framework",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="updates",
                        to="frameworks.framework",
                    ),
                ),
                (
                    "task",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="updates",
                        to="frameworks.frameworktask",
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.AddIndex(
            model_name="executor",
            index=models.Index(fields=["framework", "agent", "mesos_id"], name="frameworks__framewo_19c3f4_idx"),
        ),
        migrations.AddIndex(
            model_name="frameworktask",
            index=models.Index(fields=["framework", "mesos_id"], name="frameworks__framewo_c70f7b_idx"),
        ),
        migrations.AddIndex(
            model_name="frameworktask",
            index=models.Index(fields=["state", "agent_number"], name="frameworks__state_e93e8b_idx"),
        ),
        migrations.AddConstraint(
            model_name="inverseoffer",
            constraint=models.UniqueConstraint(fields=("framework", "agent"), name="one_inverse_offer_an_agent"),
        ),
        migrations.AddIndex(
            model_name="offer",
            index=models.Index(fields=["pool", "revision"], name="frameworks__pool_id_ca20f8_idx"),
        ),
        migrations.AddConstraint(
            model_name="offer",
            constraint=models.UniqueConstraint(fields=("pool", "number"), name="one_offer_a_number"),
        ),
        migrations.AddIndex(
            model_name="update",
            index=models.Index(fields=["framework", "due_at"], name="frameworks__framewo_9c9a9d_idx"),
        ),
    ]
