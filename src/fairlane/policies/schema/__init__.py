"""A policy as the gateway uses it: frozen, with presets and defaults already merged in."""

from fairlane.policies.schema.limits import Limits, Rate, Resource
from fairlane.policies.schema.policy import CallClass, Cors, Policy, Replay, Route
from fairlane.policies.schema.pools import PatchCost, Pool, Preset, Price, TileCost
from fairlane.policies.schema.tenants import Budget, FileKey, JobBounds, QueueBounds, Tenant, Users, Webhook

__all__ = [
    "Budget",
    "CallClass",
    "Cors",
    "FileKey",
    "JobBounds",
    "Limits",
    "PatchCost",
    "Policy",
    "Pool",
    "Preset",
    "Price",
    "QueueBounds",
    "Rate",
    "Replay",
    "Resource",
    "Route",
    "Tenant",
    "TileCost",
    "Users",
    "Webhook",
]
