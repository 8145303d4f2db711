"""A pool is one provider quota."""

from dataclasses import dataclass, field
from typing import Literal

from fairlane.policies.amounts import Usage
from fairlane.policies.schema.globs import best_match
from fairlane.policies.schema.limits import Limits

Auth = Literal["bearer", "api-key"]
Counting = Literal["cookbook", "larger_of_characters", "characters"]
CapField = Literal["max_tokens", "max_completion_tokens"]
FairBy = Literal["dominant", "requests", "tokens"]
OnDisconnect = Literal["drain", "cancel"]
Evidence = Literal["responses", "stored_chat", "occupancy"]


@dataclass(frozen=True, slots=True)
class Preset:
    """How one kind of provider behaves. A pool's own copy has the pool's overrides in it."""

    name: str
    otel_name: str  # gen_ai.provider.name
    auth: Auth = "bearer"
    counting: Counting = "cookbook"
    reserves_output: bool = True  # the provider charges a call's output cap on arrival
    cached_input_counts: bool = True
    cap_field: CapField = "max_tokens"  # carries a tenant's cap in a chat call
    ignores_max_completion_tokens: bool = False
    pacing_s: tuple[float, ...] = ()  # the short periods over which it may enforce requests per minute
    overload_statuses: tuple[int, ...] = ()  # by itself, one of these proves that the call did not run
    overload_codes: tuple[str, ...] = ()  # so does one of these, as the error's code or type
    occupancy: Literal["vllm", "llamacpp"] | None = None  # whose gauges it serves, if that is known


@dataclass(frozen=True, slots=True)
class Price:
    """Dollars per million tokens, which is micro-dollars per token."""

    input: float
    cached_input: float
    output: float


@dataclass(frozen=True, slots=True)
class TileCost:
    """An image costs `base`, plus `per_tile` for each 512 px tile."""

    base: int
    per_tile: int


@dataclass(frozen=True, slots=True)
class PatchCost:
    """An image costs `per_patch` for each 32 px patch, after it is scaled down to `max_patches`."""

    per_patch: float
    max_patches: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Pool:
    name: str
    preset: Preset
    base_url: str  # with no trailing slash
    api_key_env: str | None = None  # at most one of these three is set
    api_key_file: str | None = None
    api_key_command: tuple[str, ...] | None = None  # a program and its arguments, run with no shell
    headers: dict[str, str] = field(default_factory=dict, repr=False)  # names in lower case
    api_version: str | None = None
    ca_file: str | None = None
    proxy: str | None = field(default=None, repr=False)
    models: dict[str, str | None]  # public name or glob -> the provider's name, or None for the same one
    priority: int = 0
    limits: Limits = field(default_factory=Limits)  # with the rates that the preset's pacing adds
    burst: float = 0.25
    fair_by: FairBy = "dominant"
    refund_unused: bool = False
    assumed_output_tokens: int = 4096
    assumed_input_tokens: int = 4096
    on_disconnect: OnDisconnect = "drain"
    grace_s: float = 5.0
    evidence: tuple[Evidence, ...] = ()
    unknown_release_after_s: float | None = None  # None is `auto`
    image_tokens: TileCost | PatchCost | None = None  # None: by the model's name
    prices: dict[str, Price] = field(default_factory=dict)  # by name or glob

    @property
    def provider(self) -> str:
        return self.preset.name

    def provider_model(self, model: str) -> str | None:
        """The provider's name for a public model, or None if this pool does not serve it."""
        pattern = best_match(self.models, model)
        return None if pattern is None else self.models[pattern] or model

    def has_price(self, model: str) -> bool:
        return self._price(model) is not None

    def cost_micro_usd(self, model: str, usage: Usage) -> int:
        """What this usage of a public model costs, or 0 if it has no price."""
        price = self._price(model)
        if price is None:
            return 0
        cached = min(usage.cached_tokens, usage.input_tokens)
        fresh = usage.input_tokens - cached
        return round(fresh * price.input + cached * price.cached_input + usage.output_tokens * price.output)

    def _price(self, model: str) -> Price | None:
        if not self.prices:
            return None
        if model in self.prices:
            return self.prices[model]
        pattern = best_match(self.prices, self.provider_model(model) or model) or best_match(self.prices, model)
        return None if pattern is None else self.prices[pattern]
