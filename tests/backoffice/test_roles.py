import pytest

from cluster.tenancy.models import AuditEntry, Role
from cluster.tenancy.services import create_role, role_fields
from cluster.workloads.services import submit_job
from tests.support.attempts import run_pool_cycle

ROLES = "/admin/tenancy/role/"


@pytest.fixture
def role(admin):
    written = {"name": "ml", "weight": 2.5, "guarantee": "gpus:2;mem:1500", "limit": "gpus:4;licences:0;mem:16GiB"}
    return create_role(written | {"max_time_limit": "1d2h0.5s"}, by=admin)


def stored(name):
    return role_fields(Role.objects.get(name=name))


def test_a_role_is_made_from_plain_fields_with_its_parents(office):
    office.save(
        f"{ROLES}add/",
        name="eng/ml",
        weight="2",
        guarantee_cpus="0.5",
        guarantee_mem="16 GiB",
        limit_disk="1tb",
        limit_gpus="0",
        name_other0="licences",
        guarantee_other0="1",
        name_other1="tapes",
        limit_other1="3",
        default_time_limit="90 min",
    )
    assert stored("eng/ml") == {
        "name": "eng/ml",
        "weight": 2,
        "guarantee": {"cpus": 0.5, "mem": 16384, "licences": 1},
        "limit": {"disk": 1048576, "gpus": 0, "tapes": 3},
        "default_time_limit": 5400,
        "max_time_limit": None,
    }
    trail = AuditEntry.objects.values_list("actor", "action", "subject")
    assert list(trail) == [("admin", "role.create", "eng/ml"), ("admin", "role.create", "eng")]


def test_saving_an_untouched_form_changes_nothing(office, role):
    before = stored("ml")
    assert 'value="16 GiB"' in office.text(f"{ROLES}{role.pk}/change/")
    office.save(f"{ROLES}{role.pk}/change/")
    assert stored("ml") == before
    assert not AuditEntry.objects.filter(action="role.update")


def test_an_emptied_field_takes_its_setting_away(office, role):
    office.save(f"{ROLES}{role.pk}/change/", weight="", limit_gpus="", limit_other0="", max_time_limit="")
    now = stored("ml")
    assert (now["weight"], now["limit"], now["max_time_limit"]) == (1, {"mem": 16384}, None)


@pytest.mark.parametrize(
    ("typed", "field", "cause"),
    [
        ({"guarantee_gpus": "5"}, "guarantee_gpus", "5 GPUs is above the limit of 4 GPUs"),
        ({"guarantee_other0": "1"}, "guarantee_other0", "above the limit of 0 licences"),
        ({"limit_mem": "16 GoB"}, "limit_mem", "unknown unit"),
        ({"limit_cpus": "-1"}, "limit_cpus", "cannot be negative"),
        ({"limit_cpus": "1,5"}, "limit_cpus", "decimal point"),
        ({"limit_cpus": "1\x00"}, "limit_cpus", "Null characters"),
        ({"limit_other1": "2"}, "name_other1", "Name the resource"),
        ({"name_other1": "gpus", "limit_other1": "2"}, "name_other1", "already a row for gpus"),
        ({"name_other1": "a b", "limit_other1": "2"}, "name_other1", "not a resource name"),
        ({"weight": "0"}, "weight", "above 0"),
        ({"weight": "nan"}, "weight", "finite"),
        ({"default_time_limit": "soon"}, "default_time_limit", "not a duration"),
        ({"default_time_limit": "2d"}, "default_time_limit", "Is above"),
    ],
)
def test_a_refusal_marks_its_field_and_changes_nothing(office, role, typed, field, cause):
    before = stored("ml")
    errors = office.refused(f"{ROLES}{role.pk}/change/", guarantee_cpus="3", **typed)
    assert list(errors) == [field]
    assert cause in errors[field]
    assert stored("ml") == before


def test_every_fault_is_marked_in_one_round(office):
    errors = office.refused(f"{ROLES}add/", name="a//b", weight="0", limit_mem="16 GoB", max_time_limit="1:30")
    assert errors.keys() == {"name", "weight", "limit_mem", "max_time_limit"}
    assert office.refused(f"{ROLES}add/", name="") == {"name": "This field is required."}


def test_the_admin_and_rest_refuse_in_the_same_words(office, role, api):
    rest = api.patch("/api/roles/ml/", {"guarantee": {"gpus": 5}}).json()
    (message,) = (message for messages in rest.values() for message in messages)
    assert message[1:] in office.refused(f"{ROLES}{role.pk}/change/", guarantee_gpus="5")["guarantee_gpus"]


def test_a_name_that_is_taken_is_refused(office, role):
    assert "exists already" in office.refused(f"{ROLES}add/", name="ml")["name"]


def test_a_guarantee_beyond_the_cluster_is_saved_with_a_warning(office, role, agents):
    assert "eh-warning" not in office.text(ROLES)
    listing = office.save(f"{ROLES}{role.pk}/change/", guarantee_cpus="100")
    assert stored("ml")["guarantee"]["cpus"] == 100
    assert "eh-warning" in listing.text
    (warning,) = office.client.get(f"{ROLES}{role.pk}/change/").context["warnings"]
    assert "100 CPUs" in warning


def test_the_form_and_the_list_show_what_the_role_holds(office, role, agents, admin):
    submit_job({"role": "ml", "command": "true", "count": 3, "resources": "cpus:2;gpus:1"}, by=admin)
    run_pool_cycle()
    rows = office.client.get(f"{ROLES}{role.pk}/change/").context["form"].table.rows()
    assert {row.label: row.figures for row in rows}["GPUs"] == ["3", "8"]
    assert "6 CPUs, 3 GPUs" in office.text(ROLES)


def test_deleting_asks_first_and_is_audited(office, role):
    assert "Delete 1 role?" in office.text(f"{ROLES}{role.pk}/delete/")
    assert Role.objects.filter(name="ml")
    unseen = office.client.post(f"{ROLES}{role.pk}/delete/", {"post": "yes"})
    assert ('id="preview"' in unseen.text, Role.objects.filter(name="ml").exists()) == (True, True)
    office.confirm(unseen, f"{ROLES}{role.pk}/delete/")
    assert not Role.objects.filter(name="ml")
    assert AuditEntry.objects.first().action == "role.delete"


def test_a_parent_and_its_child_are_deleted_together(office, role, admin):
    child = create_role({"name": "ml/vision"}, by=admin)
    assert "Deleted 2 roles" in office.act(ROLES, "delete_selected", [role, child]).text
    assert [role.name for role in Role.objects.all()] == ["default"]


def test_a_bulk_delete_that_is_refused_in_part_deletes_nothing(office, role, admin):
    child = create_role({"name": "ml/vision"}, by=admin)
    submit_job({"role": "ml", "command": "true"}, by=admin)
    assert "in use by unfinished jobs" in office.act(ROLES, "delete_selected", [role, child]).text
    assert Role.objects.count() == 3
    assert not AuditEntry.objects.filter(action="role.delete")
