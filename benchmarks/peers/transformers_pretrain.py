"""transformers' VideoMAE ViT-S on clips that are already in memory. Prints its clips per second."""

import sys
import time

import torch
from transformers import VideoMAEConfig, VideoMAEForPreTraining

BATCH, WARM_UP, STEPS = 4, 2, 8

config = VideoMAEConfig(
    hidden_size=384,
    num_attention_heads=6,
    intermediate_size=1536,
    decoder_hidden_size=192,
    decoder_num_attention_heads=3,
    decoder_intermediate_size=768,
    use_mean_pooling=False,
)
model = VideoMAEForPreTraining(config).train()
optimizer = torch.optim.AdamW(model.parameters(), 1e-4, (0.9, 0.95), fused=True)
clips = torch.randn(BATCH, 16, 3, 224, 224)
masks = torch.stack([(torch.randperm(196) < 147).repeat(8) for _ in range(BATCH)])
for step in range(WARM_UP + STEPS):
    if step == WARM_UP:
        began = time.perf_counter()
    with torch.autocast("cpu", torch.bfloat16, enabled=sys.argv[1] == "bf16"):
        loss = model(clips, masks).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
print(BATCH * STEPS / (time.perf_counter() - began))
