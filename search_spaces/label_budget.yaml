description: How many labels is pretraining worth? The gain against labels per class.
fit: [batch_size, pretext_size]  # from the size of the data
base: {model: bag, embedding_size: 320, dropout: 0.5, pretrain_epochs: 8}
fixed: {epochs: 100, patience: 5, masked_tokens: 2, pretrain_lr: 1e-2, pretrain_batch_size: 256, lr: 3e-3}
axes:
  labels_per_class: [2, 5, 10, 20, 50]
seeds: 3
