"""Review, iterate and ship, step by step."""
