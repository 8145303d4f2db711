import pytest

NODES = "local parent, child = { clock = 10, top = 10 }, { score = 0 } "


def test_a_returning_child_starts_at_the_clock_and_keeps_a_debt(lua):
    code = "stride.join(parent, child, 0) local idle = child.score child.score = 14 stride.join(parent, child, 0)"
    assert lua("stride", f"{NODES}{code} return idle, child.score") == [10, 14]


@pytest.mark.parametrize(("waiting", "score"), [(True, 18), (False, 22)])
def test_an_overestimate_discounts_later_turns_only_while_the_child_waits(lua, waiting, score):
    code = """
    stride.take(parent, child, 6)
    stride.take(parent, child, 1)
    stride.correct(parent, child, -5, ...)
    local corrected = child.score
    stride.take(parent, child, 6)
    return corrected, child.score
    """
    assert lua("stride", NODES + code, waiting) == [16, score]
