description: Experiment 1 under the thesis's own protocol, faults included.
base: [sota, vanilla]
fixed:
  validation_score: batch_means  # a last batch of 8 rows weighs as much as a full one
  pretext_split: windows         # validation windows overlap the training ones
  pretrain_weights: last
  patience: none
for_each:
  model: [feedforward, gru, seq2seq]
seeds: 10
