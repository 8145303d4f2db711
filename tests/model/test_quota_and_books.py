"""Promises 1, 3 and 6 with healthy replicas, where the ledger's books must equal what callers saw."""

from hypothesis.stateful import invariant, rule

from tests.model.traffic import Traffic, asks, numbers
from tests.model.world import pick


class Healthy(Traffic):
    @rule(owner=numbers, ask=asks)
    def a_refusal_costs_nothing(self, owner, ask):
        before = self.rig.status()
        call = self.world.ask(pick(self.rig.owners, owner), **ask)
        self.rig.sync()
        if not call.ticket.admitted:
            after = self.rig.status()
            assert (after.slots, after.windows, after.queued) == (before.slots, before.windows, before.queued)

    @invariant()
    def books_match_the_callers(self):
        for tenant, classes in self.rig.status().tenants.items():
            for call_class, books in classes.items():
                calls = [it for it in self.world.calls if (it.ask.tenant, it.ask.call_class) == (tenant, call_class)]
                answered = [call for call in calls if call.runs and not call.is_generating]
                assert books.offered == len(calls)
                assert books.rejected == sum(not call.ticket.admitted for call in calls)
                assert books.queued == sum(call.waits for call in calls)
                assert books.running == sum(call.has_turn or call.is_watched for call in calls)
                assert (books.completed, books.unknown) == (len(answered), 0)
                assert books.tokens_used == sum(call.ask.envelope.tokens for call in answered)

    @invariant()
    def nobody_waits_past_a_deadline(self):
        assert all(call.ticket.deadline >= self.rig.now for call in self.world.calls if call.waits)


def test_quota_waits_and_books_hold_after_every_step(run_model):
    run_model(Healthy, examples=30, steps=20)
