import pytest
from hypothesis import given
from hypothesis import strategies as st

REPLAY = """
local steps, used = ..., {}
local w, now = window.new('tokens', 1000, 10, 0), 100
local charges = {}
for place, step in ipairs(steps) do
  now = now + step[1]
  window.slide(w, now)
  charges[place] = { now, window.add(w, now, step[2]) }
  local refunded = charges[step[3]]
  if refunded then
    window.add(w, refunded[1], -refunded[2])
    refunded[2] = 0
  end
  used[place] = w.used
end
return used, window.wait_s(w, now, 1000)
"""
STEPS = st.lists(
    st.tuples(st.sampled_from([0, 1 / 64, 0.125, 1, 4, 11]), st.integers(0, 50), st.integers(0, 40)), min_size=1
)


@given(steps=STEPS)
def test_a_charge_stays_for_its_period_and_guard_and_at_most_a_bucket_more(lua, steps):
    used, wait_s = lua("window", REPLAY, steps)
    now, charges = 0, []
    for (pause_s, amount, refunded), counted in zip(steps, used, strict=True):
        now += pause_s
        charges.append([now, amount])
        if 0 < refunded <= len(charges):
            charges[refunded - 1][1] = 0
        assert counted >= sum(amount for at, amount in charges if now - at < 10.2)
        assert counted <= sum(amount for at, amount in charges if now - at < 10.3)
    newest = max((at for at, amount in charges if amount and now - at < 10.2), default=None)
    if newest is not None:
        assert 10.2 - 1e-6 <= now + wait_s - newest <= 10.3


@pytest.mark.parametrize("period_s", [10, 11, 60, 3600, 86_400])
def test_bucket_and_guard_are_at_most_three_percent_of_the_period(lua, period_s):
    [guard_s] = lua("window", "return window.new('requests', 1, ..., 0).guard_s", period_s)
    assert 0.1 <= guard_s <= 0.02 * period_s + 1e-9


def test_a_charge_may_be_dated_in_the_past(lua):
    code = """
    local w = window.new('tokens', 100, 10, 0)
    for _, at in ipairs({ 108, 102, 105 }) do window.add(w, at, 10) end
    local left = {}
    for place, now in ipairs({ 112, 113, 116, 119 }) do
      window.slide(w, now)
      left[place] = w.used
    end
    return left
    """
    assert lua("window", code) == [[30, 20, 10, 0]]
