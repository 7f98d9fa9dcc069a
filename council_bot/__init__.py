"""The logic of the bot. It has no network, subprocess, environment or clock of its own."""

__version__ = "0.3.1"
