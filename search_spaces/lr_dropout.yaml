description: Learning rate by dropout, on the sota configuration.
base: sota
for_each:
  model: [feedforward, gru, seq2seq]
axes:
  # A grid visits the thesis's two values. Random and Optuna search draw from the range.
  lr: {values: [1e-3, 1e-4], log_range: [1e-5, 1e-2]}
  dropout: {values: [0.2, 0.0], range: [0.0, 0.5]}
seeds: 5  # Three are too few for a verdict among twelve configurations.
