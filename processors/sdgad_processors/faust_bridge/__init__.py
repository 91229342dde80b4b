"""The only code that touches Faust, and the private parts of it and of aiokafka.

Faust provides group membership, co-partitioning, agents and RocksDB tables. Its per-message path
is slow and can lose records, so that path is replaced here. tests/kafka/test_faust_bridge.py
shows why each override exists.
"""
