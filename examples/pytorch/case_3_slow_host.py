"""Case 3, "Better hardware is 4x slower": the model is so small that the step is as fast as the host's launches.

The cure replays the step as a CUDA graph. The mistake shows only on a GPU.
"""

import torch
from harness import Job
from torch import nn

job = Job(__doc__, steps=1000)
model = nn.Sequential(nn.Linear(3, 128), nn.Tanh(), nn.Linear(128, 3)).to(job.device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
x = torch.rand(256, 3, device=job.device)


def step() -> None:
    optimizer.zero_grad()
    nn.functional.mse_loss(model(x), x.sin()).backward()
    optimizer.step()


job.train(job.graphed(step) if job.cure else step)  # the mistake is a launch for each operator
