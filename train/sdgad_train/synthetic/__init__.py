"""Synthetic payments whose fraud shows in an account's history, and in no single field."""

from sdgad_train.synthetic.delivery import Flaw, Mess, mess_up
from sdgad_train.synthetic.scenarios import FRAUD, Kind
from sdgad_train.synthetic.simulator import simulate, simulate_with_kinds

__all__ = ["FRAUD", "Flaw", "Kind", "Mess", "mess_up", "simulate", "simulate_with_kinds"]
