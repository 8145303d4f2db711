"""An attempt that the provider surely did not run."""

from dataclasses import dataclass

from fairlane.gateway.admission.call import Headers


@dataclass(frozen=True, slots=True)
class ProviderError:
    """A provider's own error, with its secrets removed."""

    status: int
    headers: Headers
    body: bytes


@dataclass(frozen=True, slots=True)
class Miss:
    problem: str  # in a few words
    error: ProviderError | None = None  # None: nothing was sent
    backoff_s: float | None = None  # None: the pool's own pause sees to that
    may_resend: bool = True


LATE = Miss("its grant ran out before it could be sent")
