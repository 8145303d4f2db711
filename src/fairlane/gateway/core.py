"""The parts that every gateway process has, for the routes and loops that are built on them."""

from dataclasses import dataclass

from fairlane.gateway.admission.way import Admission
from fairlane.gateway.control.control import Control
from fairlane.gateway.control.status import Status
from fairlane.gateway.ledger.budgets import Budgets
from fairlane.gateway.ledger.pool.ledgers import Ledgers
from fairlane.gateway.ledger.store import Store
from fairlane.gateway.server.settings import Settings
from fairlane.gateway.telemetry.telemetry import Telemetry
from fairlane.reconciler.ports import Listener
from fairlane.reconciler.reconciler import Reconciler


@dataclass(frozen=True, slots=True)
class Core:
    settings: Settings
    store: Store
    control: Control
    ledgers: Ledgers
    budgets: Budgets
    telemetry: Telemetry
    admission: Admission
    reconciler: Reconciler
    status: Status
    on_resolved: list[Listener]

    @property
    def ready(self) -> bool:
        return self.control.ready and self.ledgers.ready and not self.admission.underway.draining
