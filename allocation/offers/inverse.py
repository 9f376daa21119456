"""Asking frameworks to leave the agents that have maintenance ahead."""

from collections.abc import Iterable

from allocation.books.agents import Agent
from allocation.books.offers import InverseOffer
from allocation.moves import Moves
from allocation.plan import Inverse


def drop_outdated(moves: Moves) -> None:
    """Those, answered or not, about a window that has moved or gone."""
    market = moves.books.market
    for name, asked in list(market.inverse.items()):
        agent = moves.books.agents.get(name)
        for framework, inverse in list(asked.items()):
            if agent is None or agent.notice != inverse.notice:
                market.remove_inverse_offer(framework, name)
                moves.plan.lapsed_inverse_offers.append(inverse.number)


def ask_to_leave(moves: Moves, agents: Iterable[Agent]) -> None:
    market = moves.books.market
    for agent in agents:
        for framework in sorted(_holders(agent)) if agent.notice else ():
            last = market.inverse.get(agent.name, {}).get(framework)
            is_due = last is None or last.refused_until <= moves.now
            if agent.notice and is_due and framework in market.connected:
                market.last_number += 1
                market.put_inverse_offer(framework, agent.name, InverseOffer(market.last_number, agent.notice))
                moves.plan.inverse_offers.append(Inverse(market.last_number, framework, agent.name, agent.notice))


def _holders(agent: Agent) -> set[str]:
    launches = (run.group.job.spec.launch for run in agent.runs)
    return {launch.framework for launch in launches if launch} | {offer.seat.name for offer in agent.offers}
