"""Case 4, "Distributed takes twice as long": the loader has no DistributedSampler, so every rank trains on every image.

The cure gives each rank its share of each batch. Start it with `torchrun --nproc-per-node 2`.
"""

import itertools

import torch
from harness import Job, conv_net
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

BATCH = 8

job = Job(__doc__)
model = job.place(conv_net(32))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
side = 512 if job.on_gpu else 48
images = TensorDataset(torch.rand(8 * BATCH, 1, side, side, generator=torch.Generator().manual_seed(0)).to(job.device))
if job.cure:
    sampler = DistributedSampler(images, job.ranks, job.rank)  # type: ignore[var-annotated]
    loader = DataLoader(images, batch_size=max(BATCH // job.ranks, 1), sampler=sampler)
else:
    loader = DataLoader(images, batch_size=BATCH)  # the mistake
batches = itertools.chain.from_iterable(itertools.repeat(loader))


def step() -> None:
    (x,) = next(batches)
    optimizer.zero_grad()
    torch.nn.functional.mse_loss(model(x), x).backward()
    optimizer.step()


job.train(step)
