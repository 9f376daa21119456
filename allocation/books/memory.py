"""Saving and restoring what the books know that nobody told them."""

from collections.abc import Iterator, Mapping
from typing import Any

from allocation.books.holds import Hold
from allocation.books.ledger import Ledger
from allocation.books.market import Market
from allocation.books.roles import Account, History, Owner
from allocation.books.seats import Branch
from allocation.books.work import KEPT, Run
from allocation.specs import NEVER, TaskKey

FORMAT = 1


def save(books: Ledger) -> dict[str, Any]:
    """Equal books give equal JSON, so an unchanged memory need not be stored again."""
    books.queue.file_changes()
    return {
        "format": FORMAT,
        "turn": books.turn,
        "accounts": {
            name: [account.turn, account.history and list(account.history)]
            for name, account in _named_accounts(books)
            if account.turn or account.history
        },
        # The start of a task that has ended is told by nobody else.
        "last_starts": {
            str(job.id): job.last_start for job in books.queue.waiting_jobs if job.last_start > job.spec.submitted_at
        },
        "claims": sorted([*run.key, run.agent.name, list(run.gpus), run.started_at] for run in books.claims),
        "holds": [_saved_hold(books.holds[job]) for job in sorted(books.holds, key=lambda job: job.id)],
        "borrowers": {
            str(job.id): borrowers
            for job in books.queue.waiting_jobs
            if job.borrowers and (borrowers := sorted(list(run.key) for run in job.borrowers if run in run.agent.runs))
        },
        "room_made": sorted(map(list, books.room_made)),
        "room_made_until": books.room_made_until if books.room_made and books.room_made_until != NEVER else None,
    }


def restore(books: Ledger, saved: Mapping[str, Any]) -> None:
    """What no longer applies is left out."""
    books.turn = saved.get("turn", 0)
    for name, (turn, history) in saved.get("accounts", {}).items():
        if account := _account(books, name):
            account.turn, account.history = turn, history and History(*history)
    for job_id, at in saved.get("last_starts", {}).items():
        if job := books.jobs.get(int(job_id)):
            job.last_start = max(job.last_start, at)
    _restore_claims(books, saved.get("claims", []))
    for hold in list(books.holds.values()):
        books.release_hold(hold)
    for saved_hold in saved.get("holds", []):
        _restore_hold(books, saved_hold)
    for job_id, keys in saved.get("borrowers", {}).items():
        if job := books.jobs.get(int(job_id)):
            job.borrowers = {run for key in keys if (run := books.run_of(TaskKey(*key)))}
    books.room_made_until = saved.get("room_made_until") or NEVER
    books.room_made = {TaskKey(*key) for key in saved.get("room_made", [])}


def save_counts(market: Market) -> dict[str, Any]:
    return {"last_offer": market.last_number, "offer_counts": _counts_below(market.seats.root)}


def restore_counts(market: Market, saved: Mapping[str, Any]) -> None:
    market.last_number = saved.get("last_offer", 0)
    _restore_counts_below(market.seats.root, saved.get("offer_counts", {}))


def _counts_below(branch: Branch) -> dict[str, list[Any]]:
    return {name: [child.count, _counts_below(child)] for name, child in branch.children.items() if child.count}


def _restore_counts_below(branch: Branch, counts: Mapping[str, list[Any]]) -> None:
    for name, child in branch.children.items():
        child.count, below = counts.get(name, (0, {}))
        _restore_counts_below(child, below)


def _named_accounts(books: Ledger) -> Iterator[tuple[str, Account]]:
    """A role's name has no space in it."""
    for role in books.roles:
        yield role.name, role
        yield f"{role.name} jobs", role.own
        for name, owner in role.owners.items():
            yield f"{role.name} owner {name}", owner


def _account(books: Ledger, name: str) -> Account | None:
    role_name, *part = name.split(" ", 2)
    role = books.roles.by_name.get(role_name)
    if role is None or not part:
        return role
    return role.own if part == ["jobs"] else role.owners.setdefault(part[1], Owner(part[1]))


def _saved_hold(hold: Hold) -> dict[str, Any]:
    return {
        "job": hold.lead.job.id,
        "group": hold.lead.position,
        "spots": [[group.position, agent.name] for group, agent in hold.spots],
        "at": None if hold.at == NEVER else hold.at,
    }


def _restore_claims(books: Ledger, claims: list[list[Any]]) -> None:
    for run in list(books.claims):
        books.requeue(run)
    for job_id, position, number, name, gpus, started_at in claims:
        group = books.group_at(job_id, position)
        if group and name in books.agents and group.waiting.discard(number):
            books.book(Run(group, number, books.agents[name], tuple(gpus), started_at, KEPT))
            books.queue.changed[group.job] = None


def _restore_hold(books: Ledger, saved: Mapping[str, Any]) -> None:
    lead = books.group_at(saved["job"], saved["group"])
    spots = [
        (group, books.agents[name])
        for position, name in saved["spots"]
        if name in books.agents and (group := books.group_at(saved["job"], position))
    ]
    if lead and lead.waiting and len(spots) == len(saved["spots"]):
        hold = Hold(lead, spots)
        hold.at = NEVER if saved["at"] is None else saved["at"]
        books.place_hold(hold)
