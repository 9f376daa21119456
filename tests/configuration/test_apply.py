import pytest

from cluster.cli.files import read_document
from cluster.cycles.models import Pool
from cluster.fleet.models import MaintenanceWindow, Reservation
from tests.configuration.steps import applied, changes, everything, send
from tests.rest.stage import later, listed, made, refusal, reply, trail
from tests.support.servers import ROOT

pytestmark = pytest.mark.usefixtures("agents")

START, END = later(days=1), later(days=2)
RESERVATION = {"role": "eng", "agent": "gpu-1", "resources": {"gpus": 1}}
BOOKING = {"role": "eng/ml", "resources": "cpus:2", "count": 3, "start": START, "end": END}
WINDOW = {"agents": ["gpu-2"], "start": later(days=3), "end": later(days=4), "reason": "firmware"}
DRAIN = {"agents": ["gpu-2"]}
FILE = {
    "policy": {"Grace": "2m"},
    "roles": [{"name": "eng/ml", "limit": {"mem": "16GiB"}}, {"name": "eng", "weight": 2, "guarantee": "gpus:2"}],
    "reservations": [BOOKING, RESERVATION, RESERVATION],
    "maintenance": [WINDOW, DRAIN],
}


def test_a_file_is_one_audited_change_and_a_repeat_is_none(api):
    revision = Pool.objects.get().revision
    answer = applied(api, FILE)
    assert changes(answer) == [
        ("update", "policy"),
        ("create", "role eng"),
        ("create", "role eng/ml"),
        *[("create", "maintenance window on gpu-2")] * 2,
        *[("create", "reservation for eng")] * 2,
        ("create", "reservation for eng/ml"),
    ]
    assert (answer["applied"], answer["changes"][0]["differences"]) == (True, ["grace: 30s → 2m"])
    assert Pool.objects.get().revision == revision + 1
    assert [entry["actor"] for entry in trail(api, "reservation.create")] == ["admin"] * 3
    assert reply(api.get("/api/roles/eng/"))["guarantee"] == {"gpus": 2}

    before = everything()
    again = applied(api, FILE, "prune")
    assert (again["applied"], again["changes"], again["unchanged"]) == (False, [], 8)
    assert everything() == before


@pytest.mark.parametrize(
    ("wrong", "field", "cause"),
    [
        ({"maintenance": [{"agents": ["gpu-9"]}]}, "maintenance[0].agents", "there is no agent 'gpu-9'"),
        ({"reservations": [RESERVATION | {"role": "enj"}]}, "reservations[0].role", "did you mean 'eng'"),
        ({"roles": [{"name": "a"}, {"name": "a"}]}, "roles[1].name", "used twice"),
        ({"roles": [{"name": "a", "weight": 0}]}, "roles[0].weight", "must be above 0"),
        ({"roles": {"a": {"weight": 1}}}, "roles", "must be a list"),
        ({"policy": {"grase": 1}}, "policy.grase", "did you mean 'grace'"),
        ({"jobs": []}, "jobs", "lists neither"),
    ],
)
def test_one_fault_leaves_everything_as_it_was(api, wrong, field, cause):
    before = everything()
    assert cause in refusal(send(api, FILE | wrong), field)
    assert everything() == before


def test_entries_that_fit_alone_but_not_together_are_refused(api):
    whole = RESERVATION | {"resources": "gpus:3"}
    before = everything()
    assert "no room" in reply(send(api, FILE | {"reservations": [whole, whole]}), 400)["reservations[1].resources"][0]
    assert everything() == before


def test_a_dry_run_shows_the_same_difference_and_changes_nothing(api):
    before = everything()
    trial = applied(api, FILE, "dry_run")
    assert (trial["applied"], trial["preview"]["starts"], everything()) == (False, [], before)
    assert changes(trial) == changes(applied(api, FILE))


def test_what_is_not_listed_stays_unless_it_is_pruned(api):
    applied(api, FILE)
    less = {"policy": {}, "roles": [{"name": "ops/web"}], "reservations": [], "maintenance": [WINDOW]}
    kept = applied(api, less)
    assert changes(kept) == [("create", "role ops"), ("create", "role ops/web")]
    kinds = [name.split()[0] for name in kept["left_alone"]]
    assert kinds == ["policy", "maintenance", *["reservation"] * 3, "role", "role"]

    assert changes(applied(api, {"maintenance": [WINDOW, DRAIN]}, "prune")) == []  # only the sections that it has
    assert applied(api, less, "prune")["left_alone"] == []
    assert listed(api, "roles", "name") == ["default", "ops", "ops/web"]
    assert (listed(api, "reservations"), listed(api, "maintenance", "reason")) == ([], ["firmware"])
    assert reply(api.get("/api/policy/"))["grace"] == 30


def test_a_role_in_use_stops_a_prune_whole(api):
    applied(api, FILE)
    made(api, "jobs", command="true", role="eng/ml")
    before = everything()
    assert "in use by unfinished jobs" in refusal(send(api, {"roles": [], "reservations": []}, "prune"), "roles")
    assert everything() == before


def test_a_role_is_given_whole_unless_merged(api):
    applied(api, FILE)
    (merged,) = applied(api, {"roles": [{"name": "eng", "limit": "gpus:6"}]}, "merge")["changes"]
    assert merged["differences"] == ["limit: none → 6 GPUs"]
    (whole,) = applied(api, {"roles": [{"name": "eng", "limit": "gpus:6"}]})["changes"]
    assert whole["differences"] == ["weight: 2 → 1", "guarantee: 2 GPUs → none"]
    assert whole["last_changed_by"] == "admin"


EDITS = {
    "another amount": ("reservations", RESERVATION, {"resources": "gpus:4"}, "update"),
    "another count": ("reservations", BOOKING, {"count": 4}, "update"),
    "a later end": ("reservations", BOOKING, {"end": later(days=5)}, "update"),
    "another resource": ("reservations", RESERVATION, {"resources": "cpus:1"}, "create"),
    "another agent": ("reservations", RESERVATION, {"agent": "gpu-2"}, "create"),
    "another week": ("reservations", BOOKING, {"start": later(days=8), "end": later(days=9)}, "create"),
    "another reason": ("maintenance", WINDOW, {"reason": "disks"}, "update"),
    "a drain's reason": ("maintenance", DRAIN, {"reason": "disks"}, "update"),
    "one more agent": ("maintenance", WINDOW, {"agents": ["gpu-1", "gpu-2"]}, "update"),
    "a longer window": ("maintenance", WINDOW, {"end": later(days=5)}, "update"),
    "other agents": ("maintenance", WINDOW, {"agents": ["gpu-1"]}, "create"),
    "a window on a drained agent": ("maintenance", DRAIN, {"start": START, "end": END}, "create"),
}


@pytest.mark.parametrize(("section", "entry", "edit", "action"), EDITS.values(), ids=list(EDITS))
def test_an_edited_entry_changes_its_row_and_another_adds_one(api, section, entry, edit, action):
    applied(api, {"roles": FILE["roles"], section: [entry]})
    assert [action for action, _ in changes(applied(api, {section: [entry | edit]}))] == [action]
    assert changes(applied(api, {section: [entry | edit]})) == []


def test_room_is_given_back_before_it_is_taken(api):
    def split(eng, ml):
        entries = [RESERVATION | {"role": role, "resources": {"gpus": n}} for role, n in (("eng", eng), ("eng/ml", ml))]
        return {"roles": FILE["roles"], "reservations": entries}

    applied(api, split(1, 3))
    assert [action for action, _ in changes(applied(api, split(3, 1)))] == ["update", "update"]


def test_an_entry_whose_time_is_over_is_skipped_and_said(api):
    answer = applied(api, {"maintenance": [WINDOW, WINDOW | {"start": later(days=-2), "end": later(days=-1)}]})
    assert (len(answer["changes"]), answer["skipped"]) == (1, ["maintenance[1]"])


def test_an_export_applies_back_here_and_on_a_fresh_cluster(api):
    applied(api, FILE)
    marked = {"resources": {"ports": [[7000, 7009]]}, "principal": "", "labels": {"team": "a"}}
    made(api, "reservations", **RESERVATION | marked)
    made(api, "maintenance", agents=["gpu-1", "gpu-2"], start=START, end=END)  # over the booking
    exported = reply(api.get("/api/configuration/"))
    assert changes(applied(api, exported, "prune")) == []

    applied(api, {"policy": {}, "roles": [], "reservations": [], "maintenance": []}, "prune")
    assert (Reservation.objects.count(), MaintenanceWindow.objects.count()) == (0, 0)
    applied(api, exported)
    again = reply(api.get("/api/configuration/"))
    assert sorted(again.pop("reservations"), key=str) == sorted(exported.pop("reservations"), key=str)
    assert again == exported


def test_each_change_takes_the_level_that_its_service_does(api, api_as, operator, member):
    applied(api, FILE)
    moved = FILE | {"maintenance": [WINDOW | {"reason": "disks"}, DRAIN]}
    assert send(api_as(member), FILE).status_code == 403
    client = api_as(operator)
    assert len(applied(client, moved)["changes"]) == 1
    before = everything()
    assert send(client, FILE | {"roles": [{"name": "new"}]}).status_code == 403
    assert everything() == before


def test_a_flag_that_cannot_be_read_is_refused(api):
    assert "true or false" in refusal(send(api, FILE, "dry_run=maybe"), "dry_run")
    assert "did you mean 'dry_run'" in refusal(send(api, FILE, "dryrun=true"), "dryrun")


def test_the_example_applies(api):
    assert len(applied(api, read_document(ROOT / "examples/cluster.yaml"))["changes"]) == 5


@pytest.mark.parametrize(
    ("third", "said"),
    [
        ({"role": "eng/b", "agent": "gpu-2", "resources": "cpus:2"}, "4 CPUs reserved, above its limit of 3"),
        ({"role": "eng/a", "agent": "gpu-1", "resources": "cpus:2"}, "4 CPUs reserved, above its limit of 3"),
        ({"role": "eng/b", "resources": "cpus:1", "count": 2}, "4 CPUs reserved, above its limit of 3"),
        ({"role": "default", "agent": "gpu-1", "resources": "gpus:2"}, "has no room for 2 GPUs"),
    ],
)
def test_each_new_reservation_counts_those_before_it(api, third, said):
    gpus = reply(api.get("/api/agents/gpu-1/"))["resources"]["gpus"]
    first = [
        {"role": "eng/a", "agent": "gpu-1", "resources": {"cpus": 1, "gpus": gpus - 1}},
        {"role": "eng/a", "agent": "gpu-2", "resources": "cpus:1"},
    ]
    roles = [{"name": "eng", "limit": "cpus:3"}, {"name": "eng/a"}, {"name": "eng/b"}]
    answer = send(api, {"roles": roles, "reservations": [*first, third]})
    assert (answer.status_code, Reservation.objects.count()) == (400, 0)
    assert said in answer.text
    assert "reservations[2].resources" in answer.text
    applied(api, {"roles": roles, "reservations": [*first, first[1]]})
    assert Reservation.objects.count() == 3


def test_many_reservations_take_one_query_each(api, django_assert_max_num_queries):
    many = [{"role": "default", "agent": "gpu-1", "resources": {"mem": 1}}] * 200
    with django_assert_max_num_queries(200 + 100):
        applied(api, {"reservations": many})
    assert Reservation.objects.count() == 200
