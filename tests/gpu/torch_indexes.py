"""Gives PyTorch's operators indexes. The argument says which gets a bad one, after 300 good steps."""

import sys

import torch
import torch.nn.functional as F

form, table = sys.argv[1], torch.nn.Embedding(10, 6).cuda()
tokens, labels = torch.ones(40, 8, dtype=torch.int64, device="cuda"), torch.tensor([-100, 5] * 20, device="cuda")
rows = torch.tensor([-40, 39], dtype=torch.int32, device="cuda")
# The operators get only the even columns.
tokens[:, 1::2] = 77
for step in range(301):
    if step == 300 and form == "token":
        tokens[31, 4], tokens[35, 0] = 10, -1
    if step == 300 and form == "label":
        labels[7] = -(1 << 40)
    scores = table(tokens[:, ::2]).sum(1)  # ~ token
    loss = F.cross_entropy(scores, labels)  # ~ label
    loss = loss + scores[rows - (step == 300 and form == "row") * 1].sum()  # ~ row
    loss = loss + scores[:, [0, 5 + (step == 300 and form == "column")]].sum()  # ~ column
    loss.backward()
print("ok" if loss.isfinite() else "not finite")
