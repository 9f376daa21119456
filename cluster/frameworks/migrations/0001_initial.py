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
                (
                    "framework",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="tasks", to="frameworks.framework"
                    ),
                ),
            ],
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
                "constraints": [
                    models.UniqueConstraint(fields=("framework", "agent"), name="one_inverse_offer_an_agent")
                ],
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
                "indexes": [models.Index(fields=["pool", "revision"], name="frameworks__pool_id_ca20f8_idx")],
                "constraints": [models.UniqueConstraint(fields=("pool", "number"), name="one_offer_a_number")],
            },
        ),
    ]
