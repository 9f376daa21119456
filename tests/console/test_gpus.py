import pytest

from cluster.console.charts import gpus
from cluster.fleet.services import drain
from tests.console.pages import chart, words


def test_the_map_shows_each_fraction_on_its_device(console, lab, shared):
    drain([lab.agent("gpu-2", "cpus:1;gpus:1", "gpu_model:3090")], by=lab.admin)
    drawn = chart(console, "gpus")
    assert [(role["name"], role["note"]) for role in drawn["roles"]] == [("eng", "2"), ("sales", "0.5")]
    assert [room["note"] for room in drawn["rooms"]] == ["1.5", "0"]
    assert [(model["name"], model["summary"]) for model in drawn["models"]] == [
        ("A100", "2.5 of 4 allocated"),
        ("3090", "0 of 1 allocated"),
    ]
    holders = [name for name, _ in drawn["holders"]]
    whole = [[device, 1000, holders.index("eng"), shared[0].pk] for device in shared[0].tasks.get().gpus]
    quarters = [[task.gpus[0], 250, holders.index("sales"), shared[1].pk] for task in shared[1].tasks.all()]
    assert drawn["models"][0]["agents"] == [["gpu-1", 4, "active", sorted(whole + quarters)]]
    assert chart(console, "gpus", model="3090")["models"][0]["agents"] == [["gpu-2", 1, "down", []]]
    assert chart(console, "gpus", agent="gpu-1")["models"] == drawn["models"][:1]
    assert "A100 2.5 of 4 1 1.5 1 0 0 3090 0 of 1 1 0 0 0 1" in words(console.get("/ui/gpus/"))


@pytest.mark.parametrize(
    ("asked", "stranded", "cause"),
    [
        (["cpus:1;gpus:1"], "0", None),
        (["cpus:8;gpus:1"], "3", "too few CPUs are left"),
        (["cpus:1;mem:30GiB;gpus:1"], "3", "too little memory is left"),
        (["cpus:8;gpus:1", "gpus:0.1"], "0", None),
        (["cpus:1;gpus:3"], "1", "less is free than any task asks for"),
        (["cpus:1;gpus:0.75"], "0.25", "less is free than any task asks for"),
        (["cpus:8"], "4", "too few CPUs are left"),
        ([], "0", None),
    ],
    ids=["room", "no CPUs", "no memory", "one kind fits", "too few", "a sliver", "a guest", "an empty agent"],
)
def test_what_is_stranded_and_why(console, lab, asked, stranded, cause):
    lab.agent("gpu-1", "cpus:8;mem:32GiB;gpus:4")
    for resources in asked:
        lab.job(resources=resources)
    lab.cycle()
    page = words(console.get("/ui/gpus/"))
    assert f"Of that, stranded {stranded} " in page
    assert chart(console, "gpus")["models"][0]["agents"][0][5:] == ([cause] if cause else [])
    assert (f"On gpu-1, {cause}." in words(console.get("/ui/"))) == (float(stranded) >= 1)


def test_a_task_that_could_never_run_there_saves_nothing_from_being_stranded(console, lab):
    lab.agent("gpu-1", "cpus:8;gpus:4", "gpu_model:A100")
    lab.job(resources="cpus:8;gpus:1")
    lab.job(resources="gpus:1", constraints="gpu_model == H100")
    lab.cycle()
    assert "3 idle GPUs fit no task" in words(console.get("/ui/"))


def test_what_waits_for_which_model(console, lab):
    for model in ("A100", "H100", "T4"):
        lab.agent(model.lower(), "cpus:8;gpus:1", f"gpu_model:{model}")
    lab.role("eng", limit="gpus:0")
    lab.job(name="any", role="eng", count=4, resources="gpus:1")
    lab.job(name="old", role="eng", resources="gpus:1", constraints="gpu_model != T4")
    lab.job(name="new", role="eng", count=4, resources="gpus:0.5", constraints="gpu_model in (A100, H100)")
    lab.job(name="huge", resources="gpus:2")
    lab.job(name="plain", resources="cpus:99")
    lab.cycle()
    rows = ["Any model 1 4 4 3 any", "A100 or H100 2 5 3 2 old", "No agent here 1 1 2 0 huge"]
    assert [row for row in rows if row in words(console.get("/ui/gpus/"))] == rows
    assert [row for row in rows if row in words(console.get("/ui/gpus/?model=T4"))] == rows[:1]
    assert "Waited for 9 By 10 tasks" in words(console.get("/ui/gpus/"))
    assert len(console.get("/ui/jobs/?task_state=waiting&asks_for=gpus").context["rows"]) == 4


def test_free_room_counts_for_a_waiting_task_only_where_it_would_fit(console, lab):
    lab.agent("gpu-1", "cpus:8;gpus:2", "gpu_model:A100")
    drain([lab.agent("gpu-2", "cpus:8;gpus:2", "gpu_model:A100")], by=lab.admin)
    lab.job(resources="gpus:0.25")
    lab.cycle()
    lab.job(name="pair", resources="gpus:2")
    page = words(console.get("/ui/gpus/"))
    assert "Free 1.75 1 whole device Of that, stranded 0 " in page
    assert "A100 1 1 2 0 pair" in page


def test_many_roles_are_drawn_as_their_ancestors_until_one_is_picked(console, lab, monkeypatch):
    monkeypatch.setattr(gpus, "MOST_COLOURED", 3)
    lab.agent("gpu-1", "cpus:8;gpus:4")
    for role in ("eng/a", "eng/b", "ops/a", "ops/b"):
        lab.role(role)
        lab.job(role=role, resources="gpus:1")
    lab.cycle()

    def legend(**query):
        return {role["name"]: role["note"] for role in chart(console, "gpus", **query)["roles"]}

    assert legend() == {"eng": "2", "ops": "2"}
    assert legend(role="ops") == {"ops/a": "1", "ops/b": "1", "Other roles": "2"}
    assert sorted(chart(console, "gpus")["holders"]) == [["eng/a", 0], ["eng/b", 0], ["ops/a", 1], ["ops/b", 1]]


def test_agents_are_listed_with_the_most_stranded_first(console, lab):
    for name in ("a", "b", "c"):
        lab.agent(name, "cpus:8;gpus:2")
    lab.job(resources="cpus:8;gpus:1", constraints="agent == b")
    lab.job(resources="cpus:1;gpus:1", constraints="agent == a")
    lab.cycle()

    def listed(**query):
        return "".join(host.name for host in console.get("/ui/gpus/", query).context["page"])

    assert (listed(), listed(ordering="name"), listed(ordering="-free"), listed(role="default")) == (
        "bca",
        "abc",
        "cba",
        "ba",
    )
