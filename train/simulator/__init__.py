"""Synthetic payments whose fraud shows in an account's history, and in no single field."""

from train.simulator.ledger import simulate, simulate_with_kinds
from train.simulator.mess import Flaw, Mess, mess_up
from train.simulator.payments import FRAUD, Kind

__all__ = ["FRAUD", "Flaw", "Kind", "Mess", "mess_up", "simulate", "simulate_with_kinds"]
