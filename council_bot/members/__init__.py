"""Members, presets and deductions, as data."""
