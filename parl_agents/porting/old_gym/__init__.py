"""The gym that old scripts import, in both of its APIs, served by the real Gymnasium."""
