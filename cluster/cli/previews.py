"""Printing what a change would do."""

from allocation.amounts import counted
from cluster.cli.client import Reply
from cluster.cli.terminal import print_table, say
from cluster.cli.wording import time_text

MOST_ROWS = 30
_HEADINGS = {
    "start": "Would start",
    "eviction": "Would be evicted",
    "held_back": "Would no longer start",
    "spared": "Would no longer be evicted",
}


def print_preview(preview: Reply) -> None:
    if not preview["effects"]:
        say("No job would start or be evicted." if preview["complete"] else "It is too large to play to its end.")
    for kind, heading in _HEADINGS.items():
        if effects := [effect for effect in preview["effects"] if effect["kind"] == kind]:
            tasks = counted(sum(effect["tasks"] for effect in effects), "task")
            jobs = counted(len({effect["job"] for effect in effects}), "job")
            say(f"{heading}: {'' if preview['complete'] else 'at least '}{tasks} of {jobs}")
            for effect in effects[:MOST_ROWS]:
                when = f"at {time_text(effect['at'])}" if effect["later"] else ""
                details = ", ".join(filter(None, [counted(effect["tasks"], "task"), effect["why"], when]))
                say(f"    job {effect['job']} ({effect['name']}) in {effect['role']}: {details}")
            if len(effects) > MOST_ROWS:
                say(f"    and {len(effects) - MOST_ROWS:,} more; --json lists them all")
    if shares := [each for each in preview["shares"] if each["before"] != each["after"]]:
        say()
        _print_shares(shares)


def _print_shares(shares: list[Reply]) -> None:
    scarce = sorted({name for each in shares for name in each["after"]["scarce_shares"]})

    def figures(standing: Reply) -> list[str]:
        fractions = [standing["dominant_share"], *(standing["scarce_shares"].get(name, 0) for name in scarce)]
        return [*(f"{share:.1%}" for share in fractions), f"{standing['running']:,}", f"{standing['waiting']:,}"]

    def row(each: Reply) -> list[str]:
        pairs = zip(figures(each["before"]), figures(each["after"]), strict=True)
        return [each["role"], *(after if before == after else f"{before} → {after}" for before, after in pairs)]

    numeric = ["Share", *(f"Share of {name}" for name in scarce), "Running", "Waiting"]
    print_table(["Role", *numeric], map(row, shares), numeric=numeric)
