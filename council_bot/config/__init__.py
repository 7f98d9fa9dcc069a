"""Settings, and how their layers combine."""
