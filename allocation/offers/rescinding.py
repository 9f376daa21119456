"""Taking offers back for a job that comes earlier in order (rule 23)."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial

from allocation.books.agents import Agent
from allocation.books.offers import Offer
from allocation.books.roles import Account
from allocation.books.work import Ask, Group, Job
from allocation.holds.review import forecast, wants_only_room
from allocation.offers.dealer import Dealer
from allocation.offers.review import stands
from allocation.offers.rivals import parting
from allocation.offers.stock import room_beside_hold
from allocation.promises import breaks_promises
from allocation.quota import over_limit, owed_by
from allocation.shares import measure_for, share
from allocation.starts import Starter, is_at_limit
from allocation.vectors import Vector, fits, less, mask_of


class Rescinder:
    """Offers are lifted off the books for a trial. Those that the job has left room for are then put back."""

    def __init__(self, dealer: Dealer, starter: Starter) -> None:
        self._dealer, self._books, self._market, self._starter = dealer, dealer.books, dealer.market, starter
        self._untried: dict[Ask, Iterator[Agent]] = {}

    def make_way(self, group: Group, ask: Ask, evict: Callable[[], bool] | None) -> bool:
        """Starts the group's next task or gang where offers were, or failing that evicts for it."""
        job, start = group.job, partial(self._starter.start, group, ask)
        is_due = _Order(self._dealer, job, ask).puts_job_before
        is_barred = is_at_limit(ask) or bool(not job.preemptible and self._breaks_promises(ask))
        if not (is_barred or job.gang):
            for agent in self._untried.setdefault(ask, self._hosts_with_offers(ask)):
                is_roomy = fits(agent.free + agent.offered, ask.need)
                if is_roomy and self._try(list(filter(is_due, agent.offers)), ask, start):
                    return True
        if not (is_barred or job.gang or group.spread or evict):
            return False
        hosts = self._books.fleet.flags(_hosts_of(self._dealer, ask))
        in_the_way = [offer for offer in self._market.offers.values() if is_barred or hosts[offer.agent.order]]
        if offers := list(filter(is_due, in_the_way)):
            return self._try(offers, ask, lambda: start() or bool(evict and evict()))
        return bool(evict and evict())

    def _breaks_promises(self, ask: Ask) -> bool:
        return breaks_promises(self._books, ask.role, ask.need, ask.mask) is not None

    def _hosts_with_offers(self, ask: Ask) -> Iterator[Agent]:
        """Those without anything scarce first (rule 11). It is listed when first asked for."""
        hosts = self._books.fleet.hosts(ask.shape).flags
        agents = {offer.agent for offer in self._market.offers.values() if hosts[offer.agent.order]}
        yield from sorted(agents, key=lambda agent: (bool(agent.zone.scarce & ~ask.mask), agent.order))

    def _try(self, offers: list[Offer], ask: Ask, act: Callable[[], bool]) -> bool:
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
        return has_moved

    def _breaks_quota(self, offer: Offer, ask: Ask, is_for_good: bool) -> bool:
        """Before it is put back. What it has from reservations counts in limits and promises already."""
        role = offer.seat.role
        need = sum(vector for owner, vector in offer.bundle.inside if owner.parent is None)
        mask = mask_of(need) & ask.mask
        covered = {
            above: sum(vector for owner, vector in offer.bundle.inside if owner.is_within(above))
            for above in role.limited
        }
        if over_limit(role, offer.bundle.need, mask_of(offer.bundle.need) & ask.mask, covered):
            return True
        return is_for_good and breaks_promises(self._books, role, need, mask) is not None


def clear_held_room(dealer: Dealer) -> None:
    """Where a hold is new, of the offers that its job comes before; unless they alone make it seem to need a hold."""
    books, market = dealer.books, dealer.market
    for hold in books.holds.values():
        agents = [agent for agent in hold.shapes if agent.offers and agent not in dealer.held_before]
        over = {agent: mask_of(less(agent.offered, room_beside_hold(agent))) for agent in agents}
        offers = [offer for agent in over for offer in agent.offers if offer.bundle.need & over[agent]]
        if offers and (ask := hold.lead.ask):
            offers = list(filter(_Order(dealer, hold.lead.job, ask).puts_job_before, offers))
            for offer in offers:
                market.unbook(offer)
            is_wanted = wants_only_room(books, hold.lead.job.preemptible, ask)
            is_wanted = is_wanted and forecast(books, hold, dealer.moves.now) and not hold.is_pointless()
            for offer in offers:
                market.book(offer)
                if is_wanted:
                    dealer.rescind(offer)
            forecast(books, hold, dealer.moves.now)


def _hosts_of(dealer: Dealer, ask: Ask) -> int:
    hosts = 0
    for shape in ask.shapes:
        hosts |= dealer.books.fleet.hosts(shape).mask
    return hosts


class _Order:
    """Between one job and the open offers, as shares stand."""

    def __init__(self, dealer: Dealer, job: Job, ask: Ask) -> None:
        self._dealer, self._books, self._job = dealer, dealer.books, job
        self._measure = measure_for(dealer.books, ask.kind)
        self._owing = owed_by(ask.role, ask.need, ask.mask, dealer.books.fleet.scarce)

    @cached_property
    def _offered(self) -> Mapping[Account, Vector]:
        return self._books.market.offered()

    def puts_job_before(self, offer: Offer) -> bool:
        job, seat = self._job, offer.seat
        if self._dealer.has_circled_too_long(offer.agent):
            return True
        if self._is_due(offer):
            return False
        if any(not seat.role.is_within(role) for role in self._owing):
            return True
        if seat.role is job.role and job.priority:
            return job.priority > 0
        ours, theirs = parting(seat, job)
        held = ours.used + ours.past
        if job.id <= offer.newest_rival:  # cut to be fair to this job, it stands if it would be made again
            held -= self._offered[ours]
        return share(theirs.weighed, self._measure, theirs.weight) < share(held, self._measure, ours.weight)

    def _is_due(self, offer: Offer) -> bool:
        """Whether rule 4 puts the offer first, by a reservation or guarantee that the job is not under."""
        role, bundle = self._job.role, offer.bundle
        owners = [owner for owner, _ in bundle.inside if owner.parent and not role.is_within(owner)]
        if owners and (len(owners) == len(bundle.inside) or offer.newest_rival >= 0 or offer.lent):
            return True
        owing = owed_by(offer.seat.role, bundle.need, mask_of(bundle.need), self._books.fleet.scarce, counted=True)
        return any(not role.is_within(above) for above in owing)
