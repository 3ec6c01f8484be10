description: A first answer for your own texts, in minutes on a laptop.
fit: [batch_size, pretext_size]  # from the size of the data
fixed:
  model: bag
  embedding_size: 128
  hidden_size: 128
  epochs: 60
  patience: 8
  pretrain_epochs: 10
  pretrain_batch_size: 256
axes:
  lr: [1e-3, 3e-3]
seeds: 3
