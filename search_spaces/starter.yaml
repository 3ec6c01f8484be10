description: A first answer for your own texts, in minutes on a laptop.
fit: [batch_size, pretext_size]  # from the size of the data
base:
  - {model: bag, embedding_size: 320, dropout: 0.5, pretrain_epochs: 8}
  - {model: gru, embedding_size: 96, hidden_size: 96, dropout: 0.4, pretrain_epochs: 4}
fixed: {epochs: 100, patience: 5, masked_tokens: 2, pretrain_lr: 1e-2, pretrain_batch_size: 256}
axes:
  lr: [2e-3, 5e-3]  # Pretraining has its own rate, so both share one pretraining.
seeds: 3
