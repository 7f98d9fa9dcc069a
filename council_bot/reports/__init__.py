"""One verdict in each of its written forms."""
