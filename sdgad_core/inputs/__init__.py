"""The model's inputs, from a batch's raw records: the same code for training and for any device.

Each family of inputs has a file, with its columns' names beside the loop that fills them. A bundle
lists its columns by name, so one can be added at any time. A column's meaning must never change,
nor a constant that it is made with: that would change what every trained model's weights mean.
"""
