"""The council-bot command."""
