description: The search that found the recipe of `starter`.
algorithm: optuna
samples: 50
fixed: {model: bag, labels_per_class: 10, batch_size: 32, epochs: 60, patience: 4, pretext_size: none,
        pretext_train_share: 0.9, pretrain_lr: 1e-2, pretrain_batch_size: 128}
axes:
  pretext: [masked, skipgram, fasttext, glove]
  vector_weighting: [plain, information]
  window: [64, none]
  context_words: [3, 10, 30]
  pretrain_epochs: [3, 6, 10]
  subwords: [none, 1000]
  embedding_size: [128, 256, 384]
  dropout: {range: [0, 0.6]}
  lr: {log_range: [2e-3, 3e-2]}
  layer_lr_decay: {log_range: [0.01, 1]}
seeds: 1
