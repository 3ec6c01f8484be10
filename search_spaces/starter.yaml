description: The best first answer for your own texts, in a few minutes on a laptop.
include:
  # A frozen sentence encoder for the texts' language, with and without self-training,
  - fit: [pretrained, max_length, self_training_size, class_weight]
    fixed: {freeze: encoder, baseline: published, dropout: 0.3, lr: 1e-2, weight_decay: 3, batch_size: 1024,
            epochs: 200, patience: 3}
    axes: {self_training: [0, 1]}
    seeds: 3
  # and the best recipe of from_scratch, in a fifth of its time. Every search adds TF-IDF.
  - fit: [pretext_size, class_weight]
    fixed: {model: bag, embedding_size: 192, dropout: 0.8, lr: 3e-2, batch_size: 64, freeze: encoder, epochs: 100, patience: 2,
            pretext: fasttext, vector_weighting: information, context_words: 30, window: 32, windowing: adjacent,
            pretext_size: 20k, pretext_train_share: 0.9, pretrain_epochs: 7, pretrain_lr: 2e-2, pretrain_batch_size: 256}
    seeds: 2
