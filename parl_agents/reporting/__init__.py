"""What a person sees of a run: its log, its curves and its videos."""
