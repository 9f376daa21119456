"""What a replay gave, in the form of a history's `expect`, and how it differs from that."""

from collections import Counter
from collections.abc import Iterator
from functools import cache

from allocation.parcels import Parcel
from allocation.replay.notation import parcel_text
from allocation.replay.player import Cycled, Reserved


def cycle_document(cycled: Cycled) -> dict[str, object]:
    offers = cycled.plan.offers
    texts = {id(offer.parcel): offer.parcel for offer in offers}  # alike offers share one
    text_of = cache(lambda key: parcel_text(texts[key]))
    return {
        "offers": [
            {"framework": each.framework, "role": each.role, "agent": each.agent, "resources": text_of(id(each.parcel))}
            for each in offers
        ],
        "inverse_offers": [{"framework": each.framework, "agent": each.agent} for each in cycled.plan.inverse_offers],
        "engine_seconds": round(cycled.engine_seconds, 6),
    }


def differences(outcome: Cycled | Reserved) -> Iterator[str]:
    if outcome.step.expect is None:
        return
    if isinstance(outcome, Reserved):
        if outcome.step.expect and outcome.ok != outcome.step.expect.ok:
            yield f"{outcome.step.do} was {'done' if outcome.ok else 'refused'}, which was not expected"
    elif expect := outcome.step.expect:
        expected = Counter(_offer(each.framework, each.role, each.agent, each.resources) for each in expect.offers)
        expected.update(_inverse(each.framework, each.agent) for each in expect.inverse_offers)
        made = Counter(_offer(each.framework, each.role, each.agent, each.parcel) for each in outcome.plan.offers)
        made.update(_inverse(each.framework, each.agent) for each in outcome.plan.inverse_offers)
        yield from (f"missing: {line}" for line in sorted((expected - made).elements()))
        yield from (f"not expected: {line}" for line in sorted((made - expected).elements()))


def _offer(framework: str, role: str, agent: str, parcel: Parcel) -> str:
    return f"an offer to {framework} in {role} of {parcel_text(parcel)} on {agent}"


def _inverse(framework: str, agent: str) -> str:
    return f"an inverse offer to {framework} for {agent}"
