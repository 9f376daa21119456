"""Offering what no waiting job can use, as Mesos does: first to the roles that a guarantee owes, then to all."""

from allocation.books.agents import Agent
from allocation.books.bundles import Lots
from allocation.books.seats import Seat, SeatSet
from allocation.offers.dealer import Dealer
from allocation.offers.stock import has_only_scraps
from allocation.offers.turns import Turns
from allocation.parcels import PLAIN
from allocation.vectors import Vector, least, mask_of


class Stages:
    def __init__(self, dealer: Dealer) -> None:
        self._dealer, self._stocks, self._headroom = dealer, dealer.stocks, dealer.headroom
        self._turns = Turns(dealer.books)
        self._jobs_wait = bool(dealer.books.queue.waiting_jobs)
        self._seats: SeatSet = 0  # those that take part in the stage
        self._spent: SeatSet = 0  # those that quota lets have nothing more, but for what is reserved or revocable

    def run(self, agents: list[Agent]) -> list[Agent]:
        """Returns the agents whose stock somebody may take once quota allows it."""
        seats = self._dealer.market.seats
        agents = [agent for agent in agents if self._stocks.is_open(agent)] if seats.eager else []
        if agents and self._dealer.books.roles.root.most_promised:
            self._seats = seats.eager & sum(seat.seats for seat in seats if seat.role.guaranteed)
            for agent in agents:
                if not self._seats:
                    break
                self._visit(agent, owed_only=True)
        self._seats, self._spent = seats.eager, 0
        return [agent for agent in agents if self._visit(agent, owed_only=False)]

    def _visit(self, agent: Agent, *, owed_only: bool) -> bool:
        """Each framework has one chance, in the order that stood on arriving. True if some stock is left for quota."""
        dealer, stocks = self._dealer, self._stocks
        if not (agent.free or agent.revocable):
            return False
        spent = 0 if agent.reserved or agent.revocable else self._spent
        if spent and not self._seats & ~spent:
            return True
        free = stocks.free_on(agent)
        if self._jobs_wait and has_only_scraps(agent):
            dealer.market.withholds_scraps = True  # they would be in the way of whoever gets the CPUs that come free
            return False
        stock = stocks.on(agent, free)
        takers = dealer.takers(agent, stock)
        waiting, served = takers & self._seats & ~spent, []
        while waiting:
            seat = self._turns.first(waiting)
            allowed = self._owed(seat, stock) if owed_only else self._headroom.surplus()
            lots = () if allowed is None else dealer.candidate(seat, agent, stock, free, allowed)
            refusing = 0 if lots is stock and not agent.offers else dealer.refusing(seat, agent, lots)
            if refusing & seat.seats:
                waiting &= ~refusing
                self._note_if_spent(seat, allowed)
                continue
            dealer.offer(seat, agent, lots)
            served.append(seat)
            if lots is stock:
                takers = 0
                break
            free = stocks.free_on(agent)
            stock = stocks.on(agent, free)
            takers = dealer.takers(agent, stock)
            waiting &= takers & ~seat.seats
        for seat in served:
            self._turns.served(seat)
        return bool(takers)

    def _owed(self, seat: Seat, stock: Lots) -> Vector | None:
        """With all that it may have beside. None if the agent has nothing that the role is short of."""
        short = self._headroom.shortfall(seat.role)
        if not short:
            self._seats &= ~seat.lineage[1].seats
        for origin, vector, _ in stock:
            if origin is PLAIN and (short & vector or mask_of(short) & vector):
                return short + self._headroom.surplus()
        return None

    def _note_if_spent(self, seat: Seat, allowed: Vector | None) -> None:
        if allowed is not None:
            for room in self._headroom.rooms(seat.role).values():
                allowed = least(allowed, room)
            if not self._stocks.is_enough(((PLAIN, allowed, ()),)):
                self._spent |= seat.lineage[1].seats
