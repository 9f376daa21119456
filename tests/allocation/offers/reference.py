"""The offer rules of docs/offers.md, written as plainly as they can be, and random histories that they have played.

Resources are tallies keyed by (name, role, mark). Each port is a name of its own.
"""

from collections import Counter
from fractions import Fraction

from allocation.names import is_within, lineage

ROLES = ("a", "a/x", "a/x/deep", "a/y", "ab", "b", "b/x", "c", "d")
MINIMUMS = ([], [{"cpus": 10}, {"mem": 32_000}], [{"cpus": 1000, "mem": 512_000}, {"disk": 500_000}])


def is_port(name):
    return isinstance(name, int)


def text(resources):
    items = []
    for (name, role, mark), amount in resources.items():
        kind = f"({role})" * bool(role) + f"{{{mark}}}" * bool(mark)
        items.append(f"ports{kind}:[{name}-{name}]" if is_port(name) else f"{name}{kind}:{amount / 1000}")
    return ";".join(items)


def amounts_text(amounts):
    return ";".join(f"{name}:{amount / 1000}" for name, amount in amounts.items())


def by_name(resources, counts=lambda role, mark: True):
    amounts = Counter()
    for (name, role, mark), amount in resources.items():
        if not is_port(name) and counts(role, mark):
            amounts[name] += amount
    return amounts


def plain(resources):
    return by_name(resources, lambda role, mark: not role and not mark)


class Reference:
    def __init__(self, scarce, keeps_gpu_agents, minimums):
        self.scarce, self.keeps_gpu_agents, self.minimums = scarce, keeps_gpu_agents, minimums
        self.now = 0
        self.agents, self.frameworks, self.weights, self.guarantees, self.limits = {}, {}, {}, {}, {}
        self.offers, self.tasks = {}, {}  # by framework, role and agent
        self.counts, self.suppressed, self.filters = Counter(), set(), []
        self.unavailable, self.inverse = set(), {}

    def held(self, which):
        return sum(
            (part for holdings in (self.offers, self.tasks) for key, part in holdings.items() if which(*key)), Counter()
        )

    def free(self, agent):
        return self.agents[agent] - self.held(lambda framework, role, where: where == agent)

    def subscribed(self):
        return {role for roles, _ in self.frameworks.values() for role in roles}

    def nodes(self):
        paths = {path for role in self.subscribed() for path in lineage(role)}
        return paths | {f"{role}/." for role in self.subscribed() if any(path.startswith(f"{role}/") for path in paths)}

    def set_framework(self, name, roles=None, capabilities=()):
        """Without roles it goes."""
        if roles is None:
            for role in self.frameworks.pop(name)[0]:
                del self.counts[name, role]
            self.counts = Counter(
                {key: n for key, n in self.counts.items() if type(key) is tuple or key in self.nodes()}
            )
        for number in range(len(roles or ())):
            nodes, subscribed = self.nodes(), self.subscribed()
            self.frameworks[name] = roles[: number + 1], capabilities
            for node in self.nodes() - nodes:
                self.counts[node] = self.counts[node[:-2]] if node.endswith("/.") and node[:-2] in subscribed else 0

    def rank(self, held, weight, count, name):
        totals, amounts = by_name(sum(self.agents.values(), Counter())), by_name(held)
        shares = [Fraction(amounts[each], total) for each, total in totals.items() if each not in self.scarce]
        return max(shares, default=0) / Fraction(str(weight)), count, name

    def role_order(self, above=""):
        def rank(node):
            own = node.endswith("/.")
            held = self.held(lambda _, role, __: role == node[:-2] if own else is_within(role, node))
            return self.rank(held, self.weights.get(node, 1), self.counts[node], node)

        children = sorted((node for node in self.nodes() if node.rpartition("/")[0] == above), key=rank)
        return [role for node in children for role in self.role_order(node) or [node.removesuffix("/.")]]

    def framework_order(self, role):
        def rank(name):
            return self.rank(self.held(lambda *key: key[:2] == (name, role)), 1, self.counts[name, role], name)

        return sorted((name for name, (roles, _) in self.frameworks.items() if role in roles), key=rank)

    def consumption(self, top):
        reserved = by_name(sum(self.agents.values(), Counter()), lambda role, _: is_within(role, top))
        return reserved + plain(self.held(lambda _, role, __: is_within(role, top)))

    def shortfall(self, role):
        return Counter(self.guarantees.get(role, {})) - self.consumption(role)

    def candidate(self, framework, role, agent, stage):
        free, capabilities = self.free(agent), self.frameworks[framework][1]
        has_gpus = "gpus" in by_name(self.agents[agent])
        if (framework, role) in self.suppressed or (
            self.keeps_gpu_agents and has_gpus and "GPU_RESOURCES" not in capabilities
        ):
            return None
        short = self.shortfall(role) if stage == 1 else Counter()
        if stage == 1 and not short & plain(free):
            return None
        surplus = sum(map(plain, map(self.free, self.agents)), Counter()) - sum(
            map(self.shortfall, self.guarantees), Counter()
        )
        offer = Counter()
        for (name, owner, mark), amount in free.items():
            if owner:
                amount *= is_within(role, owner)
            elif mark:
                amount *= "REVOCABLE_RESOURCES" in capabilities
            elif not is_port(name):
                owed = min(amount, short[name])
                under_limit = max(self.limits.get(role, {}).get(name, 10**15) - self.consumption(role)[name] - owed, 0)
                amount = owed + min(amount - owed, under_limit, surplus[name])
            offer[name, owner, mark] = amount
        offer = +offer
        is_enough = not self.minimums or any(Counter(minimum) <= by_name(offer) for minimum in self.minimums)
        key = framework, role, agent
        is_filtered = any(
            who == key and offer <= declined and until > self.now for who, declined, until in self.filters
        )
        return offer if is_enough and not is_filtered else None

    def cycle(self):
        made = {}
        for stage in (1, 2):
            for agent in sorted(self.agents):
                for role in self.role_order():
                    for framework in self.framework_order(role):
                        if offer := self.candidate(framework, role, agent, stage):
                            key = framework, role, agent
                            made[key] = made.get(key, Counter()) + offer
                            self.offers[key] = self.offers.get(key, Counter()) + offer
                            self.counts.update([(framework, role), *lineage(role), *{f"{role}/."} & self.nodes()])
        holders = {(key[0], key[2]) for key in (*self.offers, *self.tasks) if key[2] in self.unavailable}
        asked = [key for key in holders if self.inverse.get(key, self.now) <= self.now]
        self.inverse.update(dict.fromkeys(asked, float("inf")))
        return {
            "offers": [
                {"framework": f, "role": r, "agent": a, "resources": text(offer)} for (f, r, a), offer in made.items()
            ],
            "inverse_offers": [{"framework": framework, "agent": agent} for framework, agent in asked],
        }


class Writer:
    """Chooses each step at random from those that are possible, and has the reference do it."""

    def __init__(self, chance):
        self.chance, self.steps, self.names = chance, [], iter(range(1, 1000))
        self.mesos = Reference(chance.choice([[], ["gpus"]]), chance.random() < 0.7, chance.choice(MINIMUMS))
        self.with_quota = set(chance.sample(["a", "b", "c", "d"], chance.randint(0, 3)))
        self.roles = [role for role in ROLES if "/" not in role or role.split("/")[0] not in self.with_quota]

    def history(self, length):
        moves = [self.add_agent] * 2 + [self.add_framework] * 3 + [self.cycle] * 6 + [self.answer] * 8
        moves += [self.release] * 3 + [
            self.operate,
            self.reserve,
            self.remove,
            self.hush,
            self.maintain,
            self.advance,
        ] * 2
        for _ in range(length):
            self.chance.choice(moves)()
        minimums = "|".join(map(amounts_text, self.mesos.minimums))
        config = {"scarce": self.mesos.scarce, "filter_gpu_resources": self.mesos.keeps_gpu_agents}
        return {"config": config | {"min_allocatable": minimums}, "steps": self.steps}

    def do(self, what, **fields):
        self.steps.append({"do": what, **fields})

    def some(self, role="", mark="", names=("cpus", "mem", "disk", "gpus")):
        units = {"cpus": 250, "mem": 128_000, "disk": 250_000, "gpus": 1000}
        chosen = [name for name in names if self.chance.random() < (0.85 if name in ("cpus", "mem") else 0.3)]
        return Counter(
            {(name, role, mark): units[name] * self.chance.randint(1, 4 if name == "gpus" else 16) for name in chosen}
        )

    def part_of(self, resources):
        halves = {key: amount // 2 if key[0] in ("cpus", "mem", "disk") else 0 for key, amount in resources.items()}
        return +Counter({key: self.chance.choice([0, halves[key], amount]) for key, amount in resources.items()})

    def add_agent(self):
        name, resources = f"n{next(self.names)}", self.some()
        resources.update((port, "", "") for port in range(1, self.chance.choice([0, 5])))
        if self.chance.random() < 0.3:
            role = self.chance.choice(self.roles)
            resources += self.some(role) + Counter([(9, role, "")])
        self.mesos.agents[name] = resources
        self.do("add_agent", id=name, resources=text(resources))

    def add_framework(self):
        name, roles = f"f{next(self.names)}", self.chance.sample(self.roles, self.chance.choice([1, 1, 2]))
        capabilities = [each for each in ("GPU_RESOURCES", "REVOCABLE_RESOURCES") if self.chance.random() < 0.6]
        self.mesos.set_framework(name, roles, capabilities)
        self.do("add_framework", id=name, roles=roles, capabilities=capabilities)

    def cycle(self):
        self.do("cycle", expect=self.mesos.cycle())

    def advance(self):
        self.mesos.now += (seconds := self.chance.choice([1, 4, 5, 60]))
        self.do("advance", seconds=seconds)

    def answer(self, keys=None):
        for key in [key for key in self.mesos.offers if self.chance.random() < 0.6] if keys is None else keys:
            offer, seconds = self.mesos.offers.pop(key), self.chance.choice([0, 0, 1, 5, 100])
            fields = dict(zip(("framework", "role", "agent"), key, strict=True), refuse_seconds=seconds)
            if use := self.part_of(offer) if self.chance.random() < 0.5 else Counter():
                self.mesos.tasks[key] = self.mesos.tasks.get(key, Counter()) + use
            self.do("accept", use=text(use), **fields) if use else self.do("decline", **fields)
            self.mesos.filters.append((key, offer - use, self.mesos.now + seconds))

    def release(self):
        for key in self.chance.sample(list(self.mesos.tasks), min(len(self.mesos.tasks), 2)):
            part = self.part_of(self.mesos.tasks[key]) or self.mesos.tasks[key]
            if left := self.mesos.tasks.pop(key) - part:
                self.mesos.tasks[key] = left
            self.do("release", framework=key[0], role=key[1], agent=key[2], resources=text(part))

    def operate(self):
        self.answer(list(self.mesos.offers))
        if self.with_quota and self.chance.random() < 0.7:
            role = self.chance.choice(sorted(self.with_quota))
            guarantees, more = by_name(self.some()), by_name(self.some())
            limits = {name: guarantees[name] + self.chance.choice([0, more[name]]) for name in self.part_of(more)}
            self.mesos.guarantees[role], self.mesos.limits[role] = guarantees, limits
            self.do("set_quota", role=role, guarantees=amounts_text(guarantees), limits=amounts_text(limits))
        else:
            role = self.chance.choice(self.roles)
            self.mesos.weights[role] = self.chance.choice([0.5, 2, 3])
            self.do("set_weight", role=role, weight=self.mesos.weights[role])

    def quiet_agent(self):
        agent = self.chance.choice(sorted(self.mesos.agents) or [None])
        self.answer([key for key in self.mesos.offers if key[2] == agent])
        return agent

    def reserve(self):
        if not (agent := self.quiet_agent()):
            return
        total, role = self.mesos.agents[agent], self.chance.choice(self.roles)
        if self.chance.random() < 0.3:
            revocable = self.some(mark="revocable", names=("cpus", "mem"))
            total.update(revocable)
            self.do(
                "set_oversubscribed",
                agent=agent,
                resources=text({k: n for k, n in total.items() if k[2] == "revocable"}),
            )
            return
        owners = sorted({owner for _, owner, mark in total if mark == "dynamic"})
        undo = bool(owners) and self.chance.random() < 0.4
        role = self.chance.choice(owners) if undo else role
        kind = (role, "dynamic") if undo else ("", "")
        source = self.part_of(Counter({key: amount for key, amount in total.items() if key[1:] == kind}))
        unreserved, reserved = (
            Counter({(name, *each): amount for (name, _, _), amount in source.items()})
            for each in (("", ""), (role, "dynamic"))
        )
        if ok := source <= self.mesos.free(agent):
            self.mesos.agents[agent] = total - source + (unreserved if undo else reserved)
        self.do(
            "unreserve" if undo else "reserve", agent=agent, role=role, resources=text(unreserved), expect={"ok": ok}
        )

    def remove(self):
        mesos, is_agent = self.mesos, self.chance.random() < 0.4
        if name := self.chance.choice(sorted(mesos.agents if is_agent else mesos.frameworks) or [None]):
            mesos.agents.pop(name) if is_agent else mesos.set_framework(name)
            mesos.offers, mesos.tasks = (
                {k: v for k, v in each.items() if name not in k} for each in (mesos.offers, mesos.tasks)
            )
            mesos.inverse = {key: until for key, until in mesos.inverse.items() if name not in key}
            self.do("remove_agent" if is_agent else "remove_framework", id=name)

    def hush(self):
        mesos = self.mesos
        if name := self.chance.choice(sorted(mesos.frameworks) or [None]):
            role = self.chance.choice(mesos.frameworks[name][0])
            if self.chance.random() < 0.4:
                mesos.suppressed.add((name, role))
                self.do("suppress", framework=name, roles=[role])
                return
            mesos.suppressed.discard((name, role))
            mesos.filters = [each for each in mesos.filters if each[0][:2] != (name, role)]
            mesos.inverse = {
                key: until for key, until in mesos.inverse.items() if key[0] != name or until == float("inf")
            }
            self.do("revive", framework=name, roles=[role])

    def maintain(self):
        mesos = self.mesos
        unanswered = sorted(key for key, until in mesos.inverse.items() if until == float("inf"))
        if unanswered and self.chance.random() < 0.6:
            key, seconds = self.chance.choice(unanswered), self.chance.choice([0, 5, 100])
            mesos.inverse[key] = mesos.now + seconds
            self.do("answer_inverse", framework=key[0], agent=key[1], accept=True, refuse_seconds=seconds)
        elif agent := self.quiet_agent():
            mesos.inverse = {key: until for key, until in mesos.inverse.items() if key[1] != agent}
            if self.chance.random() < 0.3:
                mesos.unavailable.discard(agent)
                self.do("clear_unavailability", agent=agent)
            else:
                mesos.unavailable.add(agent)
                self.do("set_unavailability", agent=agent, start=self.chance.choice([0, 30]), duration=10)
