"""All preprocessing. Training, evaluation, imitation and exports run the same code, on NumPy or Paddle."""
