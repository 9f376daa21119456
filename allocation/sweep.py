"""One pass over everyone who waits, in the order of rules 4 to 10. Each in turn starts, evicts, or is passed over."""

from collections import Counter, defaultdict

from allocation.books.roles import Kind, Role
from allocation.books.work import Ask, Group, Job, Shape
from allocation.eviction.evictor import Evictor
from allocation.holds.waiters import Waiters
from allocation.moves import Moves
from allocation.offers.dealer import Dealer
from allocation.offers.rescinding import Rescinder
from allocation.offers.rivals import Rivals
from allocation.order import Line, Tier
from allocation.placement.openings import Reach, still_with_room, with_room
from allocation.quota import all_fit_reservations, has_reservations, owed_by
from allocation.starts import Starter
from allocation.vectors import fits


class Sweep:
    def __init__(
        self, moves: Moves, starter: Starter, evictor: Evictor, displaced: set[Job], dealer: Dealer | None
    ) -> None:
        """There is a `dealer` if there are frameworks."""
        self._dealer = dealer
        self._rescinder: Rescinder | None = None
        if dealer and dealer.market.offers and moves.books.queue.waiting_jobs:
            self._rescinder = Rescinder(dealer, starter, evictor)
        self._moves, self._books, self._starter, self._evictor = moves, moves.books, starter, evictor
        self._waiters = Waiters(moves, displaced)
        self._stuck: set[Ask | Group] = set()  # for the rest of the sweep; a group that has a hold stands for itself
        self._instead: defaultdict[Role, Counter[Shape]] = defaultdict(Counter)
        # For one line. Only those who might start, evict or be first for some room are looked at.
        self._passed: set[Ask | Group] = set()
        self._hopeful: set[Ask | Group] = set()
        self._may_evict: set[Ask] = set()
        self._roomy: set[Shape] = set()
        self._unspoken: set[Shape] = set()
        self._reach = Reach(self._books, {}, moves.now)
        self._looked_at = moves.count

    def run(self) -> None:
        """Ends early when a hold is let go, since those whom it kept out then come first."""
        for tier in Tier:
            for kind in (*self._books.policy.scarce, None):
                self._books.queue.file_changes()
                if self._books.queue.asks.get(kind) and not self._serve(tier, kind):
                    return

    def _serve(self, tier: Tier, kind: Kind) -> bool:
        self._choose_hopeful(tier, kind)
        line = Line(self._books, kind, self._is_wanted)
        by_share, reserved_only = tier is Tier.FAIR_SHARE, tier is Tier.RESERVED
        rivals = self._rivals(line, tier)
        while (self._roomy or self._hopeful or self._unspoken) and (group := line.first()) and (ask := group.ask):
            job, hold = group.job, group.job.hold
            if not (by_share or self._is_in(tier, ask, group)):
                self._pass_over(group, ask)
            elif rivals and self._yields_to(rivals, group, ask):
                line.reorder()
            elif self._starter.start(group, ask, reserved_only=reserved_only):
                line.served()
            elif reserved_only and self._starter.find(group, ask):
                self._start_instead(group, ask, line)
            elif self._takes_room(group, ask, may_evict=not by_share or ask in self._may_evict or bool(job.borrowers)):
                self._starter.look_afresh()
                line.reorder()
                rivals = self._rivals(line, tier)
            else:
                self._give_up(group, ask, rivals)
            if hold and job.hold is None:
                return False
        return True

    def _rivals(self, line: Line, tier: Tier) -> Rivals | None:
        return Rivals(self._dealer, line, tier) if self._dealer and self._dealer.market.seats.eager else None

    def _yields_to(self, rivals: Rivals, group: Group, ask: Ask) -> bool:
        """A job that cannot start blocks nobody, so it need not wait for frameworks either."""
        is_contested = not group.job.bundle and rivals.may_be_ahead_of(group) and self._starter.find(group, ask)
        return bool(is_contested) and rivals.serve_those_ahead_of(group, ask)

    def _takes_room(self, group: Group, ask: Ask, *, may_evict: bool) -> bool:
        """From offers if that will do, since rescinding one loses no work."""
        if self._rescinder:
            return self._rescinder.make_way(group, ask, may_evict=may_evict)
        return may_evict and self._evictor.make_room(group, ask)

    def _choose_hopeful(self, tier: Tier, kind: Kind) -> None:
        books = self._books
        by_shape = books.queue.asks[kind]
        self._passed, self._looked_at = set(self._stuck), self._moves.count
        if tier is Tier.FAIR_SHARE:
            asks = self._may_evict = self._evictor.with_a_cause(kind)
            held = [hold.lead for hold in books.holds.values() if hold.lead.ask and hold.lead.ask.kind == kind]
            self._reach = reach = Reach(books, by_shape, self._moves.now)
            self._roomy = reach.narrowed(with_room(books, by_shape), by_shape)
            self._unspoken = self._waiters.unspoken(by_shape, reach)
        else:
            asks = self._owed(kind) if tier is Tier.OWED else self._with_reservations(kind)
            held = [hold.lead for hold in books.holds.values() if hold.lead.ask in asks]
            self._roomy, self._unspoken = set(), set()
        self._hopeful = {*asks, *held}
        if self._rescinder and tier is Tier.FAIR_SHARE:
            self._hopeful.update(ask for alike in by_shape.values() for ask in alike if self._rescinder.might_help(ask))
        self._hopeful -= self._passed

    def _owed(self, kind: Kind) -> set[Ask]:
        books = self._books
        asked = -1 if kind else ~books.fleet.scarce
        short = {role for role in books.roles if role.guarantee and not fits(role.used, role.guarantee & asked)}
        roles = [role for role in books.roles if not short.isdisjoint(role.guaranteed)] if short else []
        return {ask for role in roles for ask in role.asks if ask.kind == kind and self._is_owed(ask)}

    def _with_reservations(self, kind: Kind) -> set[Ask]:
        roles = filter(has_reservations, self._books.roles) if self._books.fleet.with_reservations else ()
        return {ask for role in roles for ask in role.asks if ask.kind == kind}

    def _is_owed(self, ask: Ask) -> bool:
        return bool(owed_by(ask.role, ask.need, ask.mask, self._books.fleet.scarce))

    def _is_in(self, tier: Tier, ask: Ask, group: Group) -> bool:
        if tier is Tier.OWED:
            return self._is_owed(ask)
        return all_fit_reservations(self._books, ask.role, _shapes_of(group))

    def _start_instead(self, group: Group, ask: Ask, line: Line) -> None:
        """Idle room comes before taking a reservation back. The role is first for as much of it as it has lent."""
        instead = self._instead[ask.role] + _shapes_of(group)
        if all_fit_reservations(self._books, ask.role, instead) and self._starter.start(group, ask):
            self._instead[ask.role] = instead
            line.served()
        else:
            self._pass_over(group, ask)

    def _is_wanted(self, group: Group) -> bool:
        hold, shape = group.job.hold, group.shape
        who = group if hold and hold.lead is group else group.ask
        if shape in self._roomy or shape in self._unspoken:
            return who not in self._passed and bool(group.waiting.negated)
        return who in self._hopeful and bool(group.waiting.negated)

    def _pass_over(self, group: Group, ask: Ask) -> Ask | Group:
        hold = group.job.hold
        who = group if hold and hold.lead is group else ask
        self._passed.add(who)
        self._hopeful.discard(who)
        return who

    def _give_up(self, group: Group, ask: Ask, rivals: Rivals | None) -> None:
        self._stuck.add(self._pass_over(group, ask))
        if self._roomy and (self._looked_at != self._moves.count or group.shape not in self._books.full):
            self._roomy = self._reach.narrowed(still_with_room(self._books, self._roomy, group.shape), [group.shape])
            self._looked_at = self._moves.count
        if self._waiters.note(group, ask, rivals.contested if rivals else None):
            self._unspoken = self._waiters.unspoken(self._unspoken, self._reach)
            self._stuck.add(self._pass_over(group, ask))  # it may have a hold now


def _shapes_of(group: Group) -> Counter[Shape]:
    tasks = Counter[Shape]()
    for member, count in group.next_to_start().items():
        tasks[member.shape] += count
    return tasks
