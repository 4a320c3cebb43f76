"""Tree arithmetic, control flow, rounding and validation. It imports nothing else from here."""
