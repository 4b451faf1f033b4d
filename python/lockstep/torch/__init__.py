"""Drop-in replacements for `torch.nn.LSTM` and `torch.nn.GRU`, and Lockstep's trained models as modules."""

from lockstep.torch.recurrent import GRU, LSTM, FallbackWarning, convert
from lockstep.torch.trained import TrainedModel, load

__all__ = ["GRU", "LSTM", "FallbackWarning", "TrainedModel", "convert", "load"]
