"""Drop-in replacements for `torch.nn.LSTM` and `torch.nn.GRU`."""

from lockstep.torch.recurrent import GRU, LSTM, FallbackWarning, convert

__all__ = ["GRU", "LSTM", "FallbackWarning", "convert"]
