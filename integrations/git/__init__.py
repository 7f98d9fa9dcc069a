"""Changes, files and work trees, from the git program."""
