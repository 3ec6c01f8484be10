format: 4
name: study-4
commands: [tune-ssl search --space SPACE_FILE --labeled labeled.csv --test test.csv --unlabeled unlabeled.csv --folds 2 --seeds
    2 --study study-4]
python: true
spaces: [7864c29bb2b7]
space_file: null
quick: false
algorithm: grid
objective: ssl_performance
metric: accuracy
space:
  description: ''
  include:
  - base:
    - {embedding_size: 4, batch_size: 16, hidden_size: 512, dropout: 0.2, lr: 0.05, masked_tokens: 3, model: bag, epochs: 4,
      pretext_size: 30, pretrain_epochs: 1, pretext: skipgram, window: 4}
    for_each:
      seed: [0, 1]
    axes: {}
    combine: full
  - base:
    - {embedding_size: 256, batch_size: 1024, hidden_size: 512, dropout: 0.2, lr: 0.1, masked_tokens: 3, pretrained: Net,
      freeze: encoder, epochs: 4, self_training: 1}
    for_each:
      seed: [0, 1]
    axes: {}
    combine: full
data:
  name: labeled.csv
  origin: labeled.csv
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
imports: {pretrained=Net: a00fcddf280ac343a059cb75c3b662b2}
folders: [/example]
cache: null
versions: {python: 3.11.7, tune-ssl: 0.4.0, torch: 2.13.0+cpu, ray: 2.61.0, optuna: 5.1.0, numpy: 2.4.6}
kept_texts: 40
