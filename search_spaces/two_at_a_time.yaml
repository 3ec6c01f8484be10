description: "Experiment 4: flip two hyperparameters at a time."
base: sota
for_each:
  model: [feedforward, gru, seq2seq]
axes:  # the sota value and the vanilla one; a flip takes the one that the base lacks
  embedding_size: [256, 512]
  batch_size: [1024, 512]
  hidden_size: [512, 1024]
  dropout: [0.2, 0.0]
  lr: [1e-3, 1e-4]
  masked_tokens: [3, 2]
combine: two_at_a_time
seeds: 1  # as in the thesis; pass --seeds 3 or more to tell a gain from noise
