"""Looking into a dataset and cleaning it: its figures, its problems, and the steps to leave out."""
