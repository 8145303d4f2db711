"""A tenant is one team or application, with its own keys, share and caps."""

from dataclasses import dataclass, field
from typing import Literal

from fairlane.policies.schema.globs import best_match
from fairlane.policies.schema.limits import Limits

Mode = Literal["enforce", "observe"]


@dataclass(frozen=True, slots=True)
class QueueBounds:
    """For each class, across replicas."""

    calls: int = 200
    bytes: int = 64_000_000


@dataclass(frozen=True, slots=True)
class Budget:
    unit: Literal["usd", "tokens"]
    amount: int  # micro-dollars or tokens
    period: Literal["day", "month"]  # of the UTC calendar

    def __str__(self) -> str:
        if self.unit == "tokens":
            return f"{self.amount} tokens/{self.period}"
        return f"{self.amount / 1e6:.6f}".rstrip("0").rstrip(".") + f" usd/{self.period}"


@dataclass(frozen=True, slots=True)
class Users:
    """How a tenant's users are told apart, and the cap on each."""

    source: Literal["key", "body", "header"]
    header: str = ""  # in lower case
    limits: Limits = field(default_factory=Limits)


@dataclass(frozen=True, slots=True)
class FileKey:
    sha256: str  # hexadecimal, in lower case
    name: str = ""


@dataclass(frozen=True, slots=True)
class JobBounds:
    max_jobs: int = 100_000
    max_bytes: int = 1_000_000_000
    keep_s: float = 7 * 86_400.0
    max_attempts: int = 5


@dataclass(frozen=True, slots=True)
class Webhook:
    url: str = field(repr=False)
    secret_env: str | None = None  # exactly one of these two is set
    secret_file: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Tenant:
    name: str
    weight: float = 1
    classes: tuple[str, ...]  # the first is its default
    models: tuple[str, ...] = ("*",)
    limits: Limits = field(default_factory=Limits)
    pools: dict[str, Limits] | None = None  # None: every pool. The values already include `limits`
    queue: QueueBounds = QueueBounds()
    max_input_tokens: int | None = None
    max_output_tokens: int | None = None
    budgets: tuple[Budget, ...] = ()
    users: Users | None = None
    mode: Mode = "enforce"
    keys: tuple[FileKey, ...] = ()
    jobs: JobBounds = JobBounds()
    webhook: Webhook | None = None

    def may_use(self, pool_name: str) -> bool:
        return self.pools is None or pool_name in self.pools

    def may_call(self, model: str) -> bool:
        return "*" in self.models or best_match(self.models, model) is not None

    def limits_in(self, pool_name: str) -> Limits:
        return self.limits if self.pools is None else self.pools.get(pool_name, self.limits)
