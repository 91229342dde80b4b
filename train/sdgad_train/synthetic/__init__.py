"""Synthetic payments whose fraud shows in an account's history, and in no single field."""

from sdgad_train.synthetic.delivery import DeliveryFault, FaultRates, deliver
from sdgad_train.synthetic.scenarios import FRAUD, Kind
from sdgad_train.synthetic.simulator import simulate, simulate_with_kinds

__all__ = [
    "FRAUD",
    "DeliveryFault",
    "FaultRates",
    "Kind",
    "deliver",
    "simulate",
    "simulate_with_kinds",
]
