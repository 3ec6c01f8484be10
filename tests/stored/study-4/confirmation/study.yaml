format: 4
name: confirmation
commands: [tune-ssl search --space SPACE_FILE --labeled /example/labeled.csv --test /example/test.csv --unlabeled /example/unlabeled.csv
    --folds 2 --set seed=1000000 --study study-4/confirmation --cache /example/.cache --precision fp32]
python: false
spaces: [a2a6b6d96124]
space_file: null
quick: false
algorithm: grid
objective: ssl_performance
metric: accuracy
space:
  description: ''
  include:
  - base:
    - {embedding_size: 4, batch_size: 16, hidden_size: 512, dropout: 0.2, lr: 0.05, masked_tokens: 3, preset: null, model: bag,
      layers: 1, epochs: 4, patience: 20, validation_score: mean, class_weight: null, weight_decay: 0.0, warmup: 0.0, lr_schedule: constant,
      clip_norm: null, labels_per_class: null, max_length: 128, subwords: null, pretext: skipgram, mask_rate: null, masking: plain,
      context_words: 5, vector_weighting: plain, pretrain_on: unlabeled, newsgroups: 15, window: 4, windowing: sliding, extra_word: counted,
      pretext_size: 30, pretext_train_share: 0.8, pretext_validation_share: 0.1, pretext_split: documents, pretrain_epochs: 0,
      pretrain_lr: 0.05, pretrain_batch_size: 16, pretrain_weights: last, pretrained: null, vectors: null, baseline: random,
      freeze: null, unfreeze_every: null, layer_lr_decay: 1.0, self_training: 0, self_training_size: 10000}
    - {embedding_size: 4, batch_size: 16, hidden_size: 512, dropout: 0.2, lr: 0.05, masked_tokens: 3, preset: null, model: bag,
      layers: 1, epochs: 4, patience: 20, validation_score: mean, class_weight: null, weight_decay: 0.0, warmup: 0.0, lr_schedule: constant,
      clip_norm: null, labels_per_class: null, max_length: 128, subwords: null, pretext: skipgram, mask_rate: null, masking: plain,
      context_words: 5, vector_weighting: plain, pretrain_on: unlabeled, newsgroups: 15, window: 4, windowing: sliding, extra_word: counted,
      pretext_size: 30, pretext_train_share: 0.8, pretext_validation_share: 0.1, pretext_split: documents, pretrain_epochs: 1,
      pretrain_lr: 0.05, pretrain_batch_size: 16, pretrain_weights: last, pretrained: null, vectors: null, baseline: random,
      freeze: null, unfreeze_every: null, layer_lr_decay: 1.0, self_training: 0, self_training_size: 10000}
    for_each:
      seed: [1000000]
    axes: {}
    combine: full
data:
  name: /example/labeled.csv
  origin: /example/labeled.csv
  options:
    labeled: /example/labeled.csv
    test: /example/test.csv
    unlabeled: [/example/unlabeled.csv]
    folds: 2
  fingerprints:
    train: {rows: 40, hash: e6e4e2764b3b9e1fe545636e83056e03}
    validation: {rows: 40, hash: ce71d8a4d150075af184910d19490964}
    test: {rows: 30, hash: ef672a71255bbe1adf921ff3850ddd8a}
    unlabeled: {rows: 80, hash: 6c739ad302f419f782a387b25f2e470f}
  largest_class: 10
  folds: 2
imports: {}
folders: []
cache: /example/.cache
versions: {python: 3.11.7, tune-ssl: 0.4.0, torch: 2.13.0+cpu, ray: 2.61.0, optuna: 5.1.0, numpy: 2.4.6}
kept_texts: 40
