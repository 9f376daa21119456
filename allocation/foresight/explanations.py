"""All that can be said of a waiting job beyond its reasons: its place, who is in its way, what helps, and when."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from allocation.books.work import KEPT
from allocation.foresight.copying import Likeness, Pause
from allocation.foresight.estimates import NEVER_FITS, TOO_LARGE, Estimate, estimate_start
from allocation.foresight.holders import Holding, holdings, hosts_of
from allocation.foresight.line import Place, place_in_line
from allocation.foresight.remedies import Bench, Remedy, remedies_for
from allocation.foresight.trial import OutOfTime, Trial
from allocation.reasons import Reason
from allocation.reasons.lasting import GANG_TOO_BIG, never_fits

# When these parts of the time allowed are spent, no further remedy is tried, and no further cycle is played.
FOR_REMEDIES, FOR_ESTIMATE = 0.7, 0.9


@dataclass(slots=True)
class Explanation:
    job: int
    at: float
    reasons: Sequence[Reason]
    waiting: int = 0  # tasks
    agents: int = 0
    hosts: int = 0  # the agents that could run one of them, if they were empty
    place: Place | None = None
    holdings: Sequence[Holding] = ()
    remedies: Sequence[Remedy] = ()
    tried_all: bool = False
    estimate: Estimate = TOO_LARGE


def explain(
    likeness: Likeness,
    job_id: int,
    reasons: Sequence[Reason],
    now: float,
    pause: Pause = lambda: None,
    spent: Callable[[], float] = lambda: 0,
) -> Explanation:
    """`reasons` come from the books themselves, which have the offers. `spent` is the part of the time allowed."""
    explanation = Explanation(job_id, now, reasons)
    with suppress(OutOfTime), Trial(likeness, now, pause) as trial:
        _describe(explanation, trial)
        job = trial.books.jobs[job_id]
        waiting = [spec for spec, group in zip(job.spec.groups, job.groups, strict=True) if group.waiting]
        lasting = (never_fits(trial.books, replace(job.spec, groups=(spec,))) for spec in waiting)
        if GANG_TOO_BIG in reasons or (never_fits(trial.books, job.spec) if job.gang else waiting and all(lasting)):
            explanation.estimate = NEVER_FITS
        if reasons and waiting and not job.spec.launch:
            _find_remedies(explanation, Bench(trial, job_id, reasons, lambda: spent() > FOR_REMEDIES))
        else:
            explanation.tried_all = True
        if explanation.estimate is not NEVER_FITS:
            explanation.estimate = estimate_start(trial, job_id, reasons, lambda: spent() > FOR_ESTIMATE)
    return explanation


def _describe(explanation: Explanation, trial: Trial) -> None:
    books, job = trial.books, trial.books.jobs[explanation.job]
    books.prepare(trial.now)
    explanation.waiting = sum(len(group.waiting) for group in job.groups) + len(job.runs(KEPT))
    explanation.agents, explanation.hosts = len(books.agents), len(hosts_of(books, job))
    explanation.place, explanation.holdings = place_in_line(books, job), holdings(books, job, explanation.reasons)


def _find_remedies(explanation: Explanation, bench: Bench) -> None:
    """Those that evict nothing are put first."""
    if bench.starts_anyway < explanation.waiting:
        for remedy in remedies_for(bench):
            explanation.remedies = sorted([*explanation.remedies, remedy], key=lambda it: bool(it.evictions))
    explanation.tried_all = not bench.was_late
