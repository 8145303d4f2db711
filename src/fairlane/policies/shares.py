"""What each tenant is sure to get from a pool when every tenant asks for all it can, in every class it may use."""

from dataclasses import dataclass

from fairlane.policies.schema import Limits, Policy, Pool, Resource, Tenant
from fairlane.policies.schema.globs import is_glob


@dataclass(frozen=True, slots=True)
class Amounts:
    """None where nothing sets a limit."""

    calls_per_min: float | None
    tokens_per_min: float | None
    input_tokens_per_min: float | None
    output_tokens_per_min: float | None
    slots: float | None  # on average, so it may be a fraction


@dataclass(frozen=True, slots=True)
class Share:
    share: float  # of the pool, by weight
    by_class: dict[str, float]  # the parts of `share`: a tenant that calls in one class gets only that part
    guaranteed: Amounts
    capped: bool  # one of its own caps is below its share


def pool_amounts(pool: Pool) -> Amounts:
    requests, tokens, input_tokens, output_tokens = (_per_min(pool.limits, resource) for resource in Resource)
    return Amounts(requests, tokens, input_tokens, output_tokens, pool.limits.slots)


def shares_in(policy: Policy, pool: Pool) -> dict[str, Share]:
    tenants = [tenant for _, tenant in sorted(policy.tenants.items()) if can_reach(tenant, pool)]
    rivals = dict.fromkeys(policy.classes, 0.0)
    for tenant in tenants:
        for name in tenant.classes:
            rivals[name] += tenant.weight
    classes = [policy.classes[name] for name, weight in rivals.items() if weight]
    all_classes = sum(each.weight for each in classes)
    per_weight = {each.name: each.weight / all_classes / rivals[each.name] for each in classes}
    # What other classes reserve is closed to a class, whatever its weight.
    reserved = sum(each.reserve for each in policy.classes.values())
    slots_per_weight = {
        each.name: min(per_weight[each.name], (1 - reserved + each.reserve) / rivals[each.name]) for each in classes
    }
    return {tenant.name: _share(tenant, pool, per_weight, slots_per_weight) for tenant in tenants}


def can_reach(tenant: Tenant, pool: Pool) -> bool:
    """Whether the tenant may call any model in the pool. Two globs are taken to overlap."""
    return tenant.may_use(pool.name) and (
        any(map(tenant.may_call, pool.models))
        or any(map(pool.provider_model, tenant.models))
        or (any(map(is_glob, tenant.models)) and any(map(is_glob, pool.models)))
    )


def _share(tenant: Tenant, pool: Pool, per_weight: dict[str, float], slots_per_weight: dict[str, float]) -> Share:
    by_class = {name: tenant.weight * per_weight[name] for name in tenant.classes}
    share = sum(by_class.values())
    of_slots = sum(tenant.weight * slots_per_weight[name] for name in tenant.classes)
    caps = tenant.limits_in(pool.name) if tenant.mode == "enforce" else Limits()
    pairs = [(_part(_per_min(pool.limits, each), share), _per_min(caps, each)) for each in Resource]
    pairs.append((_part(pool.limits.slots, of_slots), caps.slots))
    # A cap alone guarantees nothing: it only lowers a share of something that the pool limits.
    amounts = [part if part is None or cap is None else min(part, cap) for part, cap in pairs]
    capped = any(part is not None and cap is not None and cap < part for part, cap in pairs)
    return Share(round(share, 9), {name: round(part, 9) for name, part in by_class.items()}, Amounts(*amounts), capped)


def _part(whole: float | None, share: float) -> float | None:
    return None if whole is None else round(whole * share, 4)


def _per_min(limits: Limits, resource: Resource) -> float | None:
    """What can be kept up without end: the tightest of the periods."""
    rates = [rate.amount * 60 / rate.period_s for rate in limits.rates if rate.resource is resource]
    return round(min(rates), 4) if rates else None
