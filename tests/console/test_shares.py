from tests.console.pages import by_role, chart


def test_shares_stand_against_guarantee_and_limit(console, shared):
    drawn = chart(console, "shares")
    figures = [
        {role: (bar["share"], bar["guarantee"], bar["limit"]) for role, bar in by_role(drawn, panel, "bars").items()}
        for panel in (0, 1)
    ]
    assert [panel["title"] for panel in drawn["panels"]] == ["Dominant share", "GPU share"]
    assert figures[0] == {"eng": (0.3, 0.2, 0.5), "sales": (0.4, None, None)}
    assert figures[1] == {"eng": (0.5, 0.25, 0.75), "sales": (0.125, None, None)}
    assert by_role(drawn, 0, "bars")["sales"]["lines"][0] == "Holds 40% (40 GiB of memory)"


def test_of_many_roles_the_busy_ones_are_drawn(console, lab):
    lab.agent()
    for number in range(20):
        lab.role(f"team-{number:02}")
    lab.role("team-19/busy")
    lab.job(role="team-19/busy")
    lab.cycle()
    drawn = chart(console, "shares")
    assert [role["name"] for role in drawn["roles"]][-2:] == ["team-19", "team-19/busy"]
    assert drawn["remark"].startswith("These are 16 of 21 roles.")
    assert [role["name"] for role in chart(console, "shares", role="team-19")["roles"]] == ["team-19", "team-19/busy"]
