from allocation.cycle import run_cycle
from allocation.starts import Starter
from tests.allocation.builders import agent, job, window
from tests.allocation.foresight.worlds import books_at


def test_room_that_a_window_bars_does_not_have_every_job_tried(monkeypatch):
    jobs = [job(f"role-{number}") for number in range(50)]
    books = books_at(1, *jobs, agents=[agent("n"), agent("open")], maintenance=[window(100, 200)])
    tried, find = [], Starter.find
    monkeypatch.setattr(Starter, "find", lambda *given, **more: tried.append(given) or find(*given, **more))
    assert run_cycle(books, 2).starts == []
    assert len(tried) == 1
