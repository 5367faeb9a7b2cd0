"""Twin delayed deep deterministic policy gradient, with n-step returns."""
