description: "Experiment 2: more and more unlabeled text."
base: [sota, vanilla]
for_each:
  model: [feedforward, gru, seq2seq]
axes:
  pretext_size: [25k, 50k, 75k, 100k, 125k, 150k, 175k, 200k, 300k, 400k, 500k]
seeds: 1  # as in the thesis; pass --seeds 3 or more to tell a gain from noise
