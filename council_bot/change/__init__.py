"""A diff, its files and its lines."""
