"""The way to each tenant's stored records, under the policy of the moment."""

from fairlane.gateway.control.control import Control
from fairlane.gateway.ledger.jobs.shelf import Shelf
from fairlane.gateway.ledger.store import Store


class Shelves:
    def __init__(self, store: Store, control: Control) -> None:
        self.store = store
        self.control = control
        self.skew_ms = 0  # added to Redis's clock

    def __getitem__(self, tenant: str) -> Shelf:
        return Shelf(self.store, self.control.policy, tenant, self.skew_ms)
