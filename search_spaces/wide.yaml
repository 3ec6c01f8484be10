description: Ranges over all six hyperparameters, for random and Optuna search.
algorithm: optuna  # ranges have no grid
samples: 60
for_each:
  model: [feedforward, gru, seq2seq]
axes:
  embedding_size: {log_range: [64, 512]}
  hidden_size: {log_range: [128, 1024]}
  batch_size: {log_range: [128, 1024]}
  dropout: {range: [0.0, 0.5]}
  lr: {log_range: [1e-4, 1e-2]}
  masked_tokens: {range: [1, 5]}
seeds: 3
