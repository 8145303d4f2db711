"""Promise 2, as the bound that docs/scheduling.md states: over any span in which two siblings both wait, their service
for each unit of weight differs by at most one turn of each."""

from collections import Counter
from itertools import combinations

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from tests.model.traffic import numbers
from tests.model.world import World, pick
from tests.support.ledger import make_policy

CLASSES, TENANTS = ("interactive", "batch"), "abc"
weights = st.sampled_from([1, 2, 5])


class Shares(RuleBasedStateMachine):
    def __init__(self, client):
        super().__init__()
        self.client = client
        self.service, self.largest, self.counted, self.gaps = Counter(), Counter(), set(), {}

    @initialize(
        fair_by=st.sampled_from(["requests", "tokens"]),
        slots=st.integers(1, 3),
        weight=st.fixed_dictionaries(dict.fromkeys((*CLASSES, *TENANTS), weights)),
    )
    def start(self, fair_by, slots, weight):
        tenants = {name: {"weight": weight[name]} for name in TENANTS}
        classes = {name: {"weight": weight[name]} for name in CLASSES}
        policy = make_policy({"slots": slots}, tenants, {"fair_by": fair_by}, classes=classes)
        self.world = World(self.client, policy, owners=2)
        self.rig, self.fair_by, self.slots, self.weight = self.world.rig, fair_by, slots, weight

    @rule(
        owner=numbers,
        tenant=st.sampled_from(TENANTS),
        call_class=st.sampled_from(CLASSES),
        sizes=st.lists(st.sampled_from([10, 30, 400]), min_size=3, max_size=12),
    )
    def arrive(self, owner, tenant, call_class, sizes):
        for size in sizes:
            self.world.ask(pick(self.rig.owners, owner), tenant, (size, 0), call_class=call_class)
        self.rig.sync()

    @rule(count=st.integers(1, 8))
    def answer(self, count):
        for _ in range(count):
            for call in self.world.live(lambda call: call.has_turn)[:1]:
                self.world.send(call)
                self.world.finish(call)
            self.rig.sync()
            self.shares_follow_weights()

    @invariant()
    def an_idle_share_is_lent(self):
        calls = self.world.calls
        assert sum(call.has_turn for call in calls) == self.slots or not any(call.waits for call in calls)

    @invariant()
    def shares_follow_weights(self):
        waiting = set()
        for call in self.world.calls:
            nodes = ((call.ask.call_class,), (call.ask.call_class, call.ask.tenant))
            if call.waits:
                waiting.update(nodes)
            elif call not in self.counted:
                self.counted.add(call)
                for node in nodes:
                    turn = (1 if self.fair_by == "requests" else call.ask.envelope.tokens) / self.weight[node[-1]]
                    self.service[node] += turn
                    self.largest[node] = max(self.largest[node], turn)
        pairs = [(one, other) for one, other in combinations(sorted(waiting), 2) if one[:-1] == other[:-1]]
        self.gaps = {(a, b): [*self.gaps.get((a, b), ()), self.service[a] - self.service[b]] for a, b in pairs}
        for (one, other), gaps in self.gaps.items():
            assert max(gaps) - min(gaps) <= self.largest[one] + self.largest[other] + 1e-6


def test_waiting_classes_and_tenants_are_served_by_weight(run_model):
    run_model(Shares, examples=30, steps=25)
