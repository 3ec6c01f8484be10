description: How many labels is pretraining worth? The gain against labels per class.
fit: [batch_size, pretext_size]
fixed:
  model: bag
axes:
  labels_per_class: [2, 5, 10, 20, 50]
seeds: 3
