"""The parts of the poller."""
