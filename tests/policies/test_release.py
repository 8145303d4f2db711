from fairlane.policies.amounts import Envelope
from fairlane.policies.release import auto_bound_s, look_again_in_s


def test_the_automatic_bound_grows_with_the_cap_up_to_a_quarter_of_an_hour():
    assert [auto_bound_s(Envelope(999, cap)) for cap in (0, 500, 100_000)] == [30, 80, 900]


def test_looks_grow_rarer_after_the_first_minute():
    assert [look_again_in_s(age_s) for age_s in (0, 59, 300, 86_400)] == [1, 1, 10, 30]
    assert look_again_in_s(86_400, live=True) == 5
