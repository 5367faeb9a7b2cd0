"""--algo auto: which algorithm to train, with which settings, and when to try another."""
