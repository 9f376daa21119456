from tests.console.pages import words


def test_one_match_opens_and_several_are_listed(console, lab):
    lab.agent("vision-host")
    lab.role("vision")
    job = lab.job(name="Sweep")

    def find(text):
        return console.get("/ui/find/", {"q": text})

    assert find(f"#{job.pk}").url == find(" sweep ").url == f"/ui/jobs/{job.pk}/"
    assert find("HOST").url == "/ui/agents/vision-host/"
    assert "Agents vision-host Roles vision" in words(find("vis"))
    for text in ("", "%", "\0", "9" * 30, "²"):
        assert "Nothing was found" in words(find(text))
