"""Taking offers back for a job that comes earlier in order (rule 23)."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from math import ceil
from operator import attrgetter

from allocation.books.agents import Agent
from allocation.books.offers import Offer
from allocation.books.work import Ask, Group, Job, Shape
from allocation.eviction.evictor import Evictor
from allocation.holds.review import forecast, wants_only_room
from allocation.offers.dealer import Dealer
from allocation.offers.precedence import Precedence
from allocation.offers.review import stands
from allocation.offers.stock import room_beside_hold
from allocation.placement.admission import window_rank
from allocation.promises import breaks_promises
from allocation.quota import over_limit
from allocation.starts import Starter, is_at_limit
from allocation.vectors import fits, less, mask_of

MOST_WASTED = 2000  # offers lifted in vain in one sweep; later jobs then wait for answers, or for `offer_timeout`
TRIAL_COST = 50  # a search, counted in offers


class Rescinder:
    """For one sweep. Offers are lifted off the books for a trial, and put back if the job has left room for them."""

    def __init__(self, dealer: Dealer, starter: Starter, evictor: Evictor) -> None:
        self._dealer, self._books, self._market = dealer, dealer.books, dealer.market
        self._starter, self._evictor = starter, evictor
        self._agents = sorted({offer.agent for offer in self._market.offers.values()}, key=attrgetter("order"))
        self._offered = self._market.offered()
        self._roomy: dict[object, list[Agent]] = {}
        self._untried: dict[Ask, Iterator[Agent]] = {}
        self._wasted = 0

    def might_help(self, ask: Ask) -> bool:
        return any(self._roomy_for(ask.job, shape) for shape in ask.shapes) or self._is_barred(ask.job, ask)

    def make_way(self, group: Group, ask: Ask, *, may_evict: bool) -> bool:
        """Starts the group's next task or gang where offers were, or failing that evicts for it."""
        if self._wasted < MOST_WASTED and self._start(group, ask):
            return True
        if not may_evict:
            return False
        evict = partial(self._evictor.make_room, group, ask)
        if self._wasted >= MOST_WASTED:
            return evict()
        agents = self._evictor.would_use(group, ask)  # offered room there spares some victims
        helpful = agents or [agent for shape in ask.shapes for agent in self._in_use_for(shape)]
        return self._try(group, ask, _offers_on(dict.fromkeys(helpful)), evict) or (bool(agents) and evict())

    def _start(self, group: Group, ask: Ask) -> bool:
        job, start = group.job, partial(self._starter.start, group, ask)
        if self._is_barred(job, ask):
            return self._try(group, ask, self._market.offers.values(), start)
        if job.gang or (group.spread and group.spread.same):
            agents = {agent: None for shape in ask.shapes for agent in self._roomy_for(job, shape)}
            return self._try(group, ask, _offers_on(agents), start)
        for agent in self._untried.setdefault(ask, iter(self._roomy_for(job, ask.shape))):
            if self._wasted >= MOST_WASTED:
                break
            if fits(agent.free + agent.offered, ask.need) and self._try(group, ask, agent.offers, start):
                return True
        return False

    def _is_barred(self, job: Job, ask: Ask) -> bool:
        """By a limit or a promise that offers count toward."""
        if is_at_limit(ask):
            return any(self._offered[above] & ask.mask for above in ask.role.limited)
        return not job.preemptible and breaks_promises(self._books, ask.role, ask.need, ask.mask) is not None

    def _roomy_for(self, job: Job, shape: Shape) -> list[Agent]:
        """Where it would fit but for offers. Those without anything scarce come first (rule 11)."""
        key = shape, job.time_limit, job.preemptible
        if key not in self._roomy:
            if shape not in self._roomy:
                hosts = self._books.fleet.hosts(shape).flags
                roomy = [
                    each for each in self._agents if hosts[each.order] and fits(each.free + each.offered, shape.need)
                ]
                self._roomy[shape] = sorted(roomy, key=lambda agent: bool(agent.zone.scarce & ~shape.mask))
            policy, now = self._books.policy, self._dealer.moves.now
            self._roomy[key] = [
                each for each in self._roomy[shape] if window_rank(policy, job, each.window, now) is not None
            ]
        return self._roomy[key]

    def _in_use_for(self, shape: Shape) -> list[Agent]:
        """Hosts with both tasks and offers."""
        key = shape, Evictor
        if key not in self._roomy:
            hosts = self._books.fleet.hosts(shape).flags
            self._roomy[key] = [agent for agent in self._agents if hosts[agent.order] and agent.used]
        return self._roomy[key]

    def _try(self, group: Group, ask: Ask, in_the_way: Iterable[Offer], act: Callable[[], bool]) -> bool:
        offers = list(in_the_way)
        self._wasted += ceil(len(offers) / 4)
        offers = list(filter(Precedence(self._dealer, group.job, ask).puts_job_before, offers)) if offers else []
        if not offers:
            return False
        for offer in offers:
            self._market.unbook(offer)
        self._starter.look_afresh()
        firm = self._books.roles.root.firm
        has_moved = act()
        is_for_good = self._books.roles.root.firm != firm
        for offer in offers:
            is_wrong = has_moved and self._breaks_quota(offer, ask, is_for_good)
            self._market.book(offer)
            if is_wrong or (has_moved and not stands(self._dealer, offer)):
                self._dealer.rescind(offer)
        self._starter.look_afresh()
        self._wasted = 0 if has_moved else self._wasted + len(offers) + TRIAL_COST
        return has_moved

    def _breaks_quota(self, offer: Offer, ask: Ask, is_for_good: bool) -> bool:
        """Before it is put back. What it has from reservations counts in limits and promises already."""
        role, need = offer.seat.role, offer.bundle.unreserved
        mask = mask_of(need) & ask.mask
        covered = {
            above: sum(vector for owner, vector in offer.bundle.inside if owner.is_within(above))
            for above in role.limited
        }
        if over_limit(role, offer.bundle.need, mask_of(offer.bundle.need) & ask.mask, covered):
            return True
        return is_for_good and breaks_promises(self._books, role, need, mask) is not None


def _offers_on(agents: Iterable[Agent]) -> Iterator[Offer]:
    return (offer for agent in agents for offer in agent.offers)


def clear_held_room(dealer: Dealer) -> None:
    """Where a hold is new, of the offers that its job comes before; unless they alone make it seem to need a hold."""
    books, market = dealer.books, dealer.market
    for hold in books.holds.values():
        agents = [agent for agent in hold.shapes if agent.offers and agent not in dealer.held_before]
        over = {agent: mask_of(less(agent.offered, room_beside_hold(agent))) for agent in agents}
        offers = [offer for agent in over for offer in agent.offers if offer.bundle.need & over[agent]]
        if offers and (ask := hold.lead.ask):
            offers = list(filter(Precedence(dealer, hold.lead.job, ask).puts_job_before, offers))
            for offer in offers:
                market.unbook(offer)
            is_wanted = wants_only_room(books, hold.lead.job.preemptible, ask)
            is_wanted = is_wanted and forecast(books, hold, dealer.moves.now) and not hold.is_pointless()
            for offer in offers:
                market.book(offer)
                if is_wanted:
                    dealer.rescind(offer)
            forecast(books, hold, dealer.moves.now)
