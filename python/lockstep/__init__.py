"""Lockstep for Python: `lockstep.torch` has the LSTM, the GRU and trained models, and `python -m lockstep` exports."""
