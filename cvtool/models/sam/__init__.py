"""SAM 2.1 as three networks that turn boxes into masks.

The layers and weights are transformers'. They are called in an order that gives the same result with
far fewer passes over large tensors: channels stay last, and nothing is copied once per box.
"""
