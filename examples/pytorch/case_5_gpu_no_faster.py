"""Case 5, "The GPU is no faster than the CPU": the decoder is a Python loop over the time steps, at a batch of 2.

The cure replays the step as a CUDA graph. The mistake shows only on a GPU.
"""

import torch
from harness import Job
from torch import Tensor, nn

FEATURES, HIDDEN, LENGTH, BATCH = 8, 64, 16, 2


class Autoencoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.LSTM(FEATURES, HIDDEN, batch_first=True)
        self.decoder = nn.LSTMCell(FEATURES, HIDDEN)
        self.head = nn.Linear(2 * HIDDEN, FEATURES)

    def forward(self, x: Tensor) -> Tensor:
        memory, (hidden, cell) = self.encoder(x)
        state = hidden[0], cell[0]
        outputs = [torch.zeros_like(x[:, 0])]
        for _ in range(LENGTH):  # the mistake: dozens of launches for each time step
            state = self.decoder(outputs[-1], state)
            weights = (memory @ state[0].unsqueeze(2)).softmax(1)
            outputs.append(self.head(torch.cat([state[0], (weights * memory).sum(1)], 1)))
        return torch.stack(outputs[1:], 1)


job = Job(__doc__)
model = Autoencoder().to(job.device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)


def step() -> None:
    x = torch.rand(BATCH, LENGTH, FEATURES, device=job.device)
    optimizer.zero_grad()
    nn.functional.mse_loss(model(x), x).backward()
    optimizer.step()


job.train(job.graphed(step) if job.cure else step)
