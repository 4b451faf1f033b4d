"""The attention autoencoder in PyTorch, with the names that train_attention saves its weights under."""

import torch
from torch import Tensor, nn


class Autoencoder(nn.Module):
    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        self.encoder = nn.LSTM(inputs, hidden, bidirectional=True, batch_first=True)
        self.decoder = nn.LSTM(inputs, 2 * hidden, batch_first=True)
        self.head = nn.Linear(4 * hidden, inputs)

    def forward(self, x: Tensor, previous: Tensor) -> Tensor:
        """Takes one sequence, or a batch of equal lengths, so there is nothing to mask."""
        memory, queries = self.encoder(x)[0], self.decoder(previous)[0]
        context = (queries @ memory.mT / memory.shape[-1] ** 0.5).softmax(-1) @ memory
        outputs: Tensor = self.head(torch.cat([queries, context], -1))
        return outputs


def previous_steps(x: Tensor) -> Tensor:
    shifted: Tensor = nn.functional.pad(x, (0, 0, 1, -1))
    return shifted
