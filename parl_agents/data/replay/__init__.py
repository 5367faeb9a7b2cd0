"""Replay: checked uniform and prioritised buffers, and n-step transitions on top of them."""
