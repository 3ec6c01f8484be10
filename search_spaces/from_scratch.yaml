description: Small networks that learn from your own texts alone, with no published weights.
fit: [batch_size, pretext_size, class_weight]  # from the size of the data, and of its classes
base:
  # The fewer the labels, the less the word vectors should move. These two do best with pretraining on Banking77,
  - {model: bag, embedding_size: 256, dropout: 0.8, lr: 1e-2, layer_lr_decay: 0.01}
  - {model: bag, embedding_size: 256, dropout: 0.8, lr: 1e-2, layer_lr_decay: 0.3}
  # this one without,
  - {model: bag, embedding_size: 128, dropout: 0.93, lr: 6e-3, layer_lr_decay: 0.3}
  # and this one sees the order of words.
  - {model: bert, embedding_size: 128, hidden_size: 64, dropout: 0.5, lr: 2e-3, layer_lr_decay: 0.3}
fixed: {epochs: 300, patience: 8, pretext: fasttext, vector_weighting: information, context_words: 30,
        window: 32, windowing: adjacent, pretext_size: 20k, pretext_train_share: 0.9,
        pretrain_epochs: 12, pretrain_lr: 1e-2, pretrain_batch_size: 128}
seeds: 3
