"""Redis's own time for the ledger's script: `python -m tests.benchmarks.ledger`. Run it on an idle machine.

Times are the server's CPU, so they include reading the request, writing the reply and one INFO command.
"""

import statistics
import sys

from fairlane.gateway.ledger.pool.tickets import Stage
from tests.support.ledger import Rig, complete, make_ask, make_policy
from tests.support.redis import RedisServer

SLOTS = 8
GRANTS = 4000
LIMITS = {"requests": "100000000/min", "tokens": "100000000000/min"}
DAY = {"max_wait_s": 86_400}


class TimedRig(Rig):
    def __init__(self, client, policy, owners=1):
        client.flushall()
        self.script_us = []
        super().__init__(client, policy, owners)

    def send(self, owner):
        began_s = self._cpu_s()
        reply = super().send(owner)
        self.script_us.append((self._cpu_s() - began_s) * 1e6)
        return reply

    def _cpu_s(self):
        used = self.client.info("cpu")
        return used["used_cpu_user"] + used["used_cpu_sys"]

    def timed(self):
        """Microseconds of each script since the last time this was asked."""
        found, self.script_us = self.script_us, []
        return found


def crowd(client, tenants, waiters, owners=1):
    names = [f"t{number}" for number in range(tenants)]
    rig = TimedRig(client, make_policy(LIMITS | {"slots": SLOTS}, {name: {} for name in names}), owners)
    for number in range(waiters + SLOTS):
        rig.owners[0].admit(make_ask(names[number % tenants], **DAY))
    rig.sync()
    return rig


def grant_us(rig):
    """Each script settles the running calls, queues as many new ones, and gives as many turns."""
    owner = rig.owners[0]
    running = [ticket for ticket in owner.held.values() if ticket.stage is Stage.RUNNING]
    rig.timed()
    for _ in range(GRANTS // SLOTS):
        rig.now += 0.01
        for ticket in running:
            complete(ticket)
            owner.admit(make_ask(ticket.ask.tenant, **DAY))
        running = [owner.held[event[1]] for event in rig.exchange(owner).events if event[0] == "running"]
    return statistics.median(rig.timed()) / SLOTS


def call_us(client, at_once, slots=100_000, **terms):
    """One script for each `at_once` calls, which also settles the calls before them."""
    rig = TimedRig(client, make_policy(LIMITS | {"slots": slots}, {"a": {"limits": LIMITS}}))
    owner, tickets = rig.owners[0], []
    for _ in range(1000):
        rig.now += 0.001
        for ticket in tickets if slots > 1 else ():
            complete(ticket)
        tickets = [owner.admit(make_ask(**terms)) for _ in range(at_once)]
        rig.exchange(owner)
    return statistics.median(rig.timed()) / at_once


def report(label, script_us):
    ordered = sorted(script_us)
    median, p99, longest = (ordered[round(part * (len(ordered) - 1))] / 1000 for part in (0.5, 0.99, 1))
    print(f"{label:<44} {len(ordered):>5} scripts: median {median:.2f}, p99 {p99:.2f}, longest {longest:.2f} ms")
    return longest


def main(client):
    print(f"a call, admitted and settled, one at a time  {call_us(client, 1):6.1f} us")
    print(f"a call, admitted and settled, 32 at a time   {call_us(client, 32):6.1f} us")
    print(f"a refusal under a flood, 32 at a time        {call_us(client, 32, slots=1):6.1f} us")
    few_us = grant_us(crowd(client, 10, 50))
    rig = crowd(client, 10_000, 50_000)
    longest_ms = [report("50,000 calls arrive", rig.timed())]
    many_us = grant_us(rig)
    print(f"a grant, 10 tenants and 50 waiters           {few_us:6.1f} us")
    print(f"a grant, 10,000 tenants and 50,000 waiters   {many_us:6.1f} us ({many_us / few_us:.2f} times)")
    for ticket in list(rig.owners[0].held.values()):
        ticket.expire()
    rig.sync()
    longest_ms.append(report("50,000 waiters expire", rig.timed()))
    rig = crowd(client, 10_000, 50_000, owners=2)
    rig.owners.pop(0)
    rig.timed()
    rig.advance(11)
    longest_ms.append(report("the replica of 50,000 waiters dies", rig.timed()))
    assert rig.status().queued == 0
    return many_us <= 2 * few_us and max(longest_ms) <= 10


if __name__ == "__main__":
    server = RedisServer()
    try:
        sys.exit(0 if main(server.start().client) else "A bound was missed.")
    finally:
        server.close()
