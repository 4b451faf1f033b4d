"""Case 2, "Two GPUs are slower than one": every step hands its memory back to the driver, and asks for it again.

The cure leaves the memory in PyTorch's cache. The mistake shows only on a GPU.
"""

import torch
from harness import Job, conv_net

job = Job(__doc__)
model = job.place(conv_net(32))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
images = torch.rand((16, 1, 256, 256) if job.on_gpu else (4, 1, 32, 32), device=job.device)


def step() -> None:
    optimizer.zero_grad()
    torch.nn.functional.mse_loss(model(images), images).backward()
    optimizer.step()
    if not job.cure:
        torch.cuda.empty_cache()  # the mistake


job.train(step)
