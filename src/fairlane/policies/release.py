"""When an unknown is looked at again, and when its slot is released with no proof."""

from fairlane.policies.amounts import Envelope

AUTO_BASE_S = 30.0
AUTO_TOKENS_PER_S = 10.0
AUTO_MAX_S = 15 * 60.0
LIVE_HOLDS_S = 30.0  # a live status outlasts a few failed looks, whatever the time bound

_EAGER_S = 60.0
_FIRST_GAP_S = 1.0
_LIVE_GAP_S = 5.0
_LONGEST_GAP_S = 30.0


def auto_bound_s(envelope: Envelope) -> float:
    """How long a slow provider could still be generating this call."""
    return min(AUTO_MAX_S, AUTO_BASE_S + envelope.output_tokens / AUTO_TOKENS_PER_S)


def look_again_in_s(age_s: float, live: bool = False) -> float:
    if age_s < _EAGER_S:
        return _FIRST_GAP_S
    return min(age_s / 30, _LIVE_GAP_S if live else _LONGEST_GAP_S)
