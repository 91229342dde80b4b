"""Synthetic payments whose fraud shows in histories or in reports, and in no single field."""

from sdgad_train.synthetic.chargebacks import charge_back
from sdgad_train.synthetic.delivery import DeliveryFault, FaultRates, deliver
from sdgad_train.synthetic.scenarios import FRAUD, Kind
from sdgad_train.synthetic.simulator import Mix, simulate, simulate_with_kinds

__all__ = [
    "FRAUD",
    "DeliveryFault",
    "FaultRates",
    "Kind",
    "Mix",
    "charge_back",
    "deliver",
    "simulate",
    "simulate_with_kinds",
]
