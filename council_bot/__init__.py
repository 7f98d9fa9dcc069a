"""What the bot thinks. No network, subprocess, environment or clock of its own."""
