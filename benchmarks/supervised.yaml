description: As many tries for the supervised arm alone, which the recipe has to beat.
algorithm: optuna
samples: 50
fixed: {labels_per_class: 10, batch_size: 32, epochs: 60, patience: 4, pretext_size: none, pretrain_epochs: 0,
        hidden_size: 128}
axes:
  model: [bag, lstm, cove, bert]
  window: [10, 64]  # Only for the vocabulary: windows that overlap count a rare word twice.
  subwords: [none, 500, 1000, 2000]
  embedding_size: [128, 256, 512]
  dropout: {range: [0, 0.8]}
  lr: {log_range: [5e-4, 1e-2]}
seeds: 1
