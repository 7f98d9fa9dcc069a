"""A ticket, and what people write on it."""
