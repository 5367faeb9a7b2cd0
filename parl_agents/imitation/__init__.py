"""What the algorithms that learn from datasets share: building batches, and acting in chunks."""
