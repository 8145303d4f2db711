"""Random traffic over random policies, as a state machine that the other models add to."""

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from fairlane.policies.refusals import Code, Refusal
from tests.model.world import World, pick
from tests.support.ledger import make_policy

numbers = st.integers(0, 50)
policies = st.builds(
    lambda slots, requests, tokens, fair_by, burst, reserve, cap: make_policy(
        {"slots": slots, "requests": requests, "tokens": tokens},
        {"a": {"weight": 3, "queue": {"calls": 4}}, "b": {"limits": cap}, "c": {"users": {"from": "key"}}},
        {"fair_by": fair_by, "burst": burst},
        classes={"interactive": {"reserve": reserve}},
        lease="4s",
    ),
    slots=st.sampled_from([2, 3, 6]),
    requests=st.sampled_from(["4/10s", "12/10s", "3/s", "100/hour"]),
    tokens=st.sampled_from(["600/10s", "2000/min", "100000/min"]),
    fair_by=st.sampled_from(["dominant", "requests", "tokens"]),
    burst=st.sampled_from(["25%", "100%"]),
    reserve=st.sampled_from(["0%", "50%"]),
    cap=st.sampled_from([{"slots": 1}, {"requests": "2/10s"}, {"tokens": "500/10s"}]),
)
asks = st.fixed_dictionaries(
    {
        "tenant": st.sampled_from("abc"),
        "tokens": st.sampled_from([(10, 10), (100, 50), (300, 150)]),
        "call_class": st.sampled_from(["interactive", "batch"]),
        "user": st.sampled_from("xy"),
        "max_wait_s": st.sampled_from([75.0, 12.0, 2.0, 0.0]),
    }
)


class Traffic(RuleBasedStateMachine):
    """Subclasses say, in `settle_down`, how much of a step reaches the ledger at once."""

    def __init__(self, client):
        super().__init__()
        self.client, self.world = client, None

    @initialize(policy=policies, first=st.lists(asks, min_size=6, max_size=6))
    def start(self, policy, first):
        """Calls already run and wait on every replica, so that even a short run has something to break."""
        self.world = World(self.client, policy, owners=3)
        self.rig = self.world.rig
        for number, ask in enumerate(first):
            self.world.ask(pick(self.rig.owners, number), **ask)
        self.rig.sync()
        self.send_all(throttled=False)

    def settle_down(self):
        self.rig.sync()

    @rule(owner=numbers, burst=st.lists(asks, min_size=1, max_size=5))
    def arrive(self, owner, burst):
        for ask in burst:
            self.world.ask(pick(self.rig.owners, owner), **ask)
        self.settle_down()

    @rule(throttled=st.sampled_from([False, False, False, True]))
    def send_all(self, throttled):
        for call in self.world.live(lambda call: call.has_turn):
            self.world.send(call, throttled)
        self.settle_down()

    @precondition(lambda self: any(call.is_generating for call in self.world.calls))
    @rule(which=numbers)
    def answer(self, which):
        self.world.finish(pick([call for call in self.world.calls if call.is_generating], which))
        self.settle_down()

    @precondition(lambda self: self.world.live(lambda call: call.waits or call.has_turn))
    @rule(which=numbers)
    def leave(self, which):
        call = pick(self.world.live(lambda call: call.waits or call.has_turn), which)
        call.ticket.abandon(Refusal(Code.SHUTTING_DOWN, "Its caller left."))
        self.settle_down()

    @rule(seconds=st.sampled_from([0.05, 0.4, 1.5, 5]), busy=st.booleans())
    def pass_time(self, seconds, busy):
        """While `busy`, each turn is used and answered at once, which is what fills the windows."""
        until = self.rig.now + seconds
        while self.rig.now < until:
            self.rig.step(until)
            for call in self.world.live(lambda call: busy and call.has_turn):
                self.world.send(call)
                self.world.check_quota()
                self.world.finish(call)
        self.settle_down()

    @invariant()
    def keeps_its_promises(self):
        self.world.check_quota()
        self.world.check_waits()
        self.status = self.world.check_books()
