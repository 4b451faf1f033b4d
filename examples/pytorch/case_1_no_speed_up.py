"""Case 1, "No speed-up with two GPUs": the host draws every batch, while the GPU waits.

The cure draws it on the GPU. Without one, it draws the batch once.
"""

import torch
from harness import Job
from torch import nn

job = Job(__doc__)
shape, hidden = ((64, 512, 512), 1024) if job.on_gpu else ((16, 64, 2048), 8)
model = job.place(nn.LSTM(shape[-1], hidden, num_layers=2))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
kept = torch.randn(shape, device=job.device)


def step() -> None:
    if job.cure:
        x = torch.randn(shape, device=job.device) if job.on_gpu else kept
    else:
        x = torch.randn(shape)  # the mistake
        x = x.to(job.device)
    optimizer.zero_grad()
    model(x)[0].square().mean().backward()
    optimizer.step()


job.train(step)
