"""What can be started, and the only place where adapters are wired to flows."""
