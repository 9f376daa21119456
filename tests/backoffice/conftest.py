import pytest

from allocation.resources import parse_resources
from allocation.specs import AgentSpec
from cluster.fleet.registration import register_simulated_agents
from tests.configuration.steps import hidden_fields


class Admin:
    """A signed-in admin, who sends a form as a browser would: with every field as the page filled it in."""

    def __init__(self, client):
        self.client = client

    def text(self, url):
        reply = self.client.get(url, follow=True)
        assert reply.status_code == 200
        return reply.text

    def send(self, url, **typed):
        return self.press(self.client.get(url), url, **typed)

    def press(self, page, url, **typed):
        shown = {field.name: field.value() for field in page.context["form"]} | hidden_fields(page)
        fields = {name: value for name, value in (shown | typed).items() if value is not None and value is not False}
        ticked = {name: "on" for name, value in fields.items() if value is True}
        return self.client.post(url, fields | ticked, follow=True)

    def save(self, url, **typed):
        reply = self.send(url, **typed)
        if 'id="preview"' in reply.text:
            reply = self.press(reply, url)
        assert reply.redirect_chain, reply.context["form"].errors
        return reply

    def refused(self, url, **typed):
        """The marked fields, once it is seen that what was typed is still there."""
        reply = self.send(url, **typed)
        assert (reply.status_code, reply.redirect_chain) == (200, [])
        form = reply.context["form"]
        assert {name: form[name].value() for name in typed} == typed
        assert "Nothing was saved" in reply.text
        return {name: " ".join(errors) for name, errors in form.errors.items()}

    def act(self, url, action, rows, *, confirmed=True, **fields):
        fields |= {"action": action, "_selected_action": [row.pk for row in rows]}
        asked = self.client.post(url, fields, follow=True)
        return self.confirm(asked, url, **fields) if confirmed else asked

    def confirm(self, page, url, **fields):
        return self.client.post(url, hidden_fields(page) | fields | {"post": "yes"}, follow=True)


@pytest.fixture
def office(signed_in, admin):
    return Admin(signed_in(admin))


@pytest.fixture
def agents(db):
    resources = {"gpu-1": "cpus:8;mem:65536;gpus:4", "gpu-2": "cpus:8;mem:65536;gpus:4", "cpu-1": "cpus:8;licences:2"}
    specs = [AgentSpec(name, parse_resources(text)) for name, text in resources.items()]
    return {agent.name: agent for agent in register_simulated_agents(specs)}
