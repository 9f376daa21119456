"""Preview, then save, on the pages of a role and of the policy. The admin's forms go the same way."""

import pytest

from cluster.configuration.stored import policy_fields
from cluster.tenancy.models import Role
from cluster.tenancy.services import role_fields, update_role
from tests.configuration.steps import everything, hidden_fields
from tests.console.pages import words

ROLE = "/ui/roles/eng/?edit"


class Form:
    """As a browser has it, from one answer to the next."""

    def __init__(self, client, url):
        self.client, self.url, self.page = client, url, client.get(url)

    @property
    def values(self):
        return {field.name: field.value() for field in self.page.context["form"] if field.value()}

    def press(self, button, **typed):
        shown = self.values if "form" in self.page.context else {}
        self.page = self.client.post(self.url, shown | hidden_fields(self.page) | typed | {button: ""})
        return self.page


def stored(name="eng"):
    return role_fields(Role.objects.get(name=name))


@pytest.fixture(params=["console", "admin"])
def quota(request, console, lab):
    lab.agent()
    role = lab.role("eng", limit="cpus:2")
    lab.job(role="eng", count=6)
    lab.cycle()
    return Form(console, ROLE if request.param == "console" else f"/admin/tenancy/role/{role.pk}/change/")


def test_a_change_is_previewed_before_it_is_saved(quota):
    before = everything()
    page = words(quota.press("save", limit_cpus="5"))
    assert "Change role eng Limit 2 CPUs → 5 CPUs 3 tasks would start 0 would be evicted" in page
    assert "eng Dominant share 25% → 62% Waiting 4 → 1" in page
    assert "Nothing is saved yet" in words(quota.press("preview"))
    assert everything() == before
    assert (quota.press("save").status_code, stored()["limit"]) == (302, {"cpus": 5})


def test_what_is_typed_after_the_preview_is_previewed_too(quota):
    quota.press("preview", limit_cpus="5")
    page = words(quota.press("save", limit_cpus="6"))
    assert ("Not saved yet" in page, "4 tasks would start" in page, stored()["limit"]) == (True, True, {"cpus": 2})
    assert (quota.press("save").status_code, stored()["limit"]) == (302, {"cpus": 6})


@pytest.mark.parametrize("previewed", [False, True])
def test_the_second_admin_sees_the_first_change_and_keeps_what_they_typed(quota, make_user, previewed):
    if previewed:
        quota.press("preview", limit_cpus="5")
    theirs = {"weight": 4, "limit": "cpus:3;licences:1"}
    update_role(Role.objects.get(name="eng"), theirs, by=make_user("bob", "admin"))
    page = words(quota.press("save", limit_cpus="5"))
    assert "is saved yet. bob, " in page
    assert "ago: weight: 1 → 4; limit: 2 CPUs → 3 CPUs, 1 licences What you typed is kept" in page
    assert (quota.values["limit_cpus"], quota.values["weight"], stored()["limit"]["cpus"]) == ("5", "4", 3)
    assert quota.press("save").status_code == 302
    assert (stored()["weight"], stored()["limit"]) == (4, {"cpus": 5, "licences": 1})


def test_a_refused_form_keeps_what_was_typed_and_marks_the_field(quota):
    page = quota.press("preview", guarantee_cpus="3", weight="heavy")
    assert (quota.values["guarantee_cpus"], quota.values["weight"]) == ("3", "heavy")
    assert list(page.context["form"].errors) == ["weight"]
    page = quota.press("preview", weight="2")
    assert list(page.context["form"].errors) == ["guarantee_cpus"]
    assert ('aria-invalid="true"' in page.text, 'id="preview"' in page.text) == (True, False)


@pytest.mark.parametrize(("back", "lands"), [("/ui/jobs/", "/ui/jobs/"), ("//elsewhere.invalid/", "/ui/roles/eng/")])
def test_a_link_fills_the_form_in_and_previews_it(console, lab, back, lands):
    lab.role("eng", limit="cpus:2;gpus:1")
    form = Form(console, f"{ROLE}&limit.gpus=&limit.licences=3&guarantee.mem=1GiB&next={back}")
    assert "Limit 2 CPUs, 1 GPU → 2 CPUs, 3 licences" in words(form.page)
    assert form.press("save").url == lands
    assert (stored()["guarantee"], stored()["limit"]) == ({"mem": 1024}, {"cpus": 2, "licences": 3})


def test_the_policy_is_read_by_all_and_changed_after_a_preview(console, signed_in, viewer):
    assert "Grace period grace The time from SIGTERM to SIGKILL. 30s" in words(signed_in(viewer).get("/ui/policy/"))
    form = Form(console, "/ui/policy/?edit&rebalance=true&grace=2m")
    assert "Change policy Grace 30s → 2m Rebalance no → yes" in words(form.page)
    assert form.press("save", rebalance="on").status_code == 302
    assert (policy_fields()["grace"], policy_fields()["rebalance"]) == (120, True)


def test_a_role_is_made_and_deleted(console):
    form = Form(console, "/ui/new-role/")
    assert "Add role eng Weight 1 Add role eng/ml Weight 2" in words(form.press("preview", name="eng/ml", weight="2"))
    assert form.press("save").url == "/ui/roles/eng/ml/"
    assert "in use by the roles below it (eng/ml)" in words(console.get("/ui/delete-role/eng/"))
    assert console.post("/ui/delete-role/eng/ml/").status_code == 200  # not yet previewed
    assert Form(console, "/ui/delete-role/eng/ml/").press("save").url == "/ui/roles/"
    assert [role.name for role in Role.objects.all()] == ["default", "eng"]


@pytest.mark.parametrize("page", ["roles/default/?edit", "policy/?edit", "new-role/", "delete-role/default/"])
def test_only_admins_edit(signed_in, operator, page):
    client = signed_in(operator)
    assert [send(f"/ui/{page}").status_code for send in (client.get, client.post)] == [403, 403]
