description: Published weights against the same network from random ones.
fixed: {pretrained: sentence-transformers/all-MiniLM-L6-v2, batch_size: 32, dropout: 0.1, epochs: 40, patience: 2}
axes:
  lr: [1e-4, 5e-4]  # Published weights want a lower rate than random ones.
seeds: 3
