description: "Experiment 1: the thesis's two configurations, ten times each."
base: [sota, vanilla]
for_each:
  model: [feedforward, gru, seq2seq]
seeds: 10
