"""Changing code safely: what may be edited, the edits themselves, and the checks on them."""
