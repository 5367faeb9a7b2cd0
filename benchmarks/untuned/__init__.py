"""The tasks and the single runs of untuned_tasks.py."""
