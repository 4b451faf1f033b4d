"""two_ranks.py DEVICE FOLDER RANK: one of two DDP ranks. It saves how far each weight moved."""

import sys
from pathlib import Path

import torch
from torch import distributed, nn

import lockstep.torch


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = lockstep.torch.LSTM(6, 16, 2, batch_first=True, bidirectional=True)
        self.gru = lockstep.torch.GRU(32, 8, batch_first=True)

    def forward(self, x):
        return self.gru(self.lstm(x)[0])[1][0]


def train(device, share, wrap):
    torch.manual_seed(0)
    torch.backends.cudnn.allow_tf32 = False
    model = Model().to(device)
    start = {name: value.clone() for name, value in model.state_dict().items()}
    wrapped, optimizer = wrap(model), torch.optim.SGD(model.parameters(), 2.0)
    for _ in range(5):
        x, y = torch.randn(8, 12, 6)[share].to(device), torch.randn(8, 8)[share].to(device)
        optimizer.zero_grad()
        nn.functional.mse_loss(wrapped(x), y).backward()
        optimizer.step()
    return {name: value - start[name] for name, value in model.state_dict().items()}


if __name__ == "__main__":
    device, folder, rank = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])
    distributed.init_process_group("gloo", (folder / "store").as_uri(), rank=rank, world_size=2)
    torch.save(train(device, slice(4 * rank, 4 * rank + 4), nn.parallel.DistributedDataParallel), folder / str(rank))
    distributed.destroy_process_group()
