"""What the archive says about the council over time. Pure."""
