"""How members are seated, asked and heard, and how their answers become a verdict."""
