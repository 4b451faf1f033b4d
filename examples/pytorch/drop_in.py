"""Trains an LSTM to continue sine waves. Only the line that makes the LSTM differs from plain PyTorch."""

import torch
from torch import nn

import lockstep.torch

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"
lstm = lockstep.torch.LSTM(1, 32, batch_first=True, device=device)  # in the place of nn.LSTM
head = nn.Linear(32, 1, device=device)
optimizer = torch.optim.Adam([*lstm.parameters(), *head.parameters()], 0.02)

for step in range(1, 101):
    waves = torch.sin(0.3 * torch.arange(41, device=device) + 6.3 * torch.rand(16, 1, device=device)).unsqueeze(-1)
    loss = nn.functional.mse_loss(head(lstm(waves[:, :-1])[0]), waves[:, 1:])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % 20 == 0:
        print(f"step {step}: loss {loss.item():.4f}")
