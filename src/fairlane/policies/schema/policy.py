"""The whole policy, and the way from a model's name to the pools that serve it."""

from dataclasses import dataclass, field

from fairlane.policies.refusals import Code, Refusal
from fairlane.policies.schema.globs import is_glob
from fairlane.policies.schema.pools import Pool
from fairlane.policies.schema.tenants import Tenant

MAX_MODEL_CHARACTERS = 256
_MAX_CACHED_MODELS = 1024  # behind a glob, callers can invent names without end


@dataclass(frozen=True, slots=True)
class CallClass:
    name: str
    weight: float = 1
    max_wait_s: float = 75.0
    max_run_s: float = 600.0
    reserve: float = 0.0  # the part of a pool's slots that other classes may not take


@dataclass(frozen=True, slots=True)
class Replay:
    keep_s: float = 86_400.0  # 0 keeps keys but no answers
    bytes: int = 256_000_000  # for each tenant


@dataclass(frozen=True, slots=True)
class Cors:
    origins: tuple[str, ...] = ()  # as browsers send them, or "*"


@dataclass(frozen=True, slots=True)
class Route:
    pool: Pool
    provider_model: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Policy:
    pools: dict[str, Pool]
    classes: dict[str, CallClass]
    tenants: dict[str, Tenant]
    lease_s: float = 10.0
    drain_s: float = 600.0
    max_body_bytes: int = 32_000_000
    replay: Replay = Replay()
    cors: Cors = Cors()
    digest: str = field(default="", compare=False)  # of the meaning: comments and spelling do not change it
    source: str = field(default="", compare=False, repr=False)  # the file's text
    _routes: dict[str, tuple[Route, ...]] = field(default_factory=dict, init=False, compare=False, repr=False)

    def routes(self, tenant: Tenant, model: str) -> tuple[Route, ...]:
        """The pools in which the tenant may call the model, in the order to try them. Never empty."""
        routes = self._routes.get(model) or self._find_routes(model)
        if tenant.pools is not None:
            routes = tuple(route for route in routes if route.pool.name in tenant.pools)
        if not routes or not tenant.may_call(model):
            raise Refusal(
                Code.NOT_PERMITTED,
                f"Tenant {tenant.name!r} may not use the model {model!r}. GET /v1/models lists those it may use.",
                param="model",
            )
        return routes

    def models_for(self, tenant: Tenant) -> list[str]:
        """The models that the tenant may call, as far as the policy names them: a glob cannot be listed."""
        pools = [pool for pool in self.pools.values() if tenant.may_use(pool.name)]
        named = {name for pool in pools for name in pool.models if tenant.may_call(name)}
        named.update(name for name in tenant.models if any(pool.provider_model(name) for pool in pools))
        return sorted(name for name in named if not is_glob(name))

    def _find_routes(self, model: str) -> tuple[Route, ...]:
        plausible = 0 < len(model) <= MAX_MODEL_CHARACTERS and model.isprintable()
        pools = sorted(self.pools.values(), key=lambda pool: pool.priority) if plausible else []
        routes = tuple(Route(pool, name) for pool in pools if (name := pool.provider_model(model)))
        if not routes:
            # The name is the caller's own text until a pool has matched it, so it stays out of the message.
            raise Refusal(
                Code.MODEL_NOT_FOUND, "No pool serves this model. GET /v1/models lists the models.", param="model"
            )
        if len(self._routes) >= _MAX_CACHED_MODELS:
            self._routes.clear()
        self._routes[model] = routes
        return routes
