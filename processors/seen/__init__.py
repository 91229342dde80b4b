"""A state partition's seen ids, by which its busy accounts tell repeats.

There is about one for each event at a busy account, and a changelog record for each would cost as
much as the rest of the event. So a checkpoint writes them in blocks. The *recent* blocks are found
through an index in memory. When that is full, the oldest are *spilled*: the table then has a key
for each of their ids, which is slower and has no limit.
"""
