"""Setting an agent's attributes."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render

from cluster.console.access import SignedInRequest, action
from cluster.console.asking import ConsoleForm, lines
from cluster.console.rows import by_name
from cluster.fleet.models import Agent
from cluster.fleet.services.attributes import set_attributes
from cluster.tenancy.models import Level
from cluster.tenancy.permissions import require


class AttributesForm(ConsoleForm):
    attributes = lines("Set by operators", "One on each line, such as rack:r7. Take a line out to undo it.", rows=6)


@action
def edit(request: SignedInRequest, name: str) -> HttpResponse:
    require(request.user, Level.OPERATOR, "set agents' attributes")
    agent = by_name(Agent.objects.all(), name)
    shown = "\n".join(f"{key}:{value}" for key, value in agent.operator_attributes.items())
    form = AttributesForm(request.POST if request.method == "POST" else None, initial={"attributes": shown})
    if form.is_valid():
        with form.marking():
            set_attributes(agent, form.cleaned_data["attributes"], by=request.user, replace=True)
            messages.success(request, f"The attributes of {agent.name} are saved.")
            return redirect("console:agent", agent.name)
    return render(request, "console/agents/attributes.html", {"agent": agent, "form": form}, status=form.status)
