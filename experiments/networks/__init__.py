"""Larger problems, against tuned AdamW, Muon and SOAP, by steps and by CPU time."""
