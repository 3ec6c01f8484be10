format: 3
name: lr_dropout
commands: ['tune-ssl search --space lr_dropout --data demo --set embedding_size=4 --set hidden_size=4 --set epochs=2 --set
    pretext_size=200 --set batch_size=64 --set lr=0.01 --set dropout=0.2 --set model=gru,bag --seeds 2 --study study-3']
python: false
spaces: [lr_dropout]
quick: false
algorithm: grid
objective: ssl_performance
space:
  description: Learning rate by dropout, on the sota configuration.
  include:
  - base:
    - {embedding_size: 4, batch_size: 64, hidden_size: 4, dropout: 0.2, lr: 0.01, masked_tokens: 3, epochs: 2, pretext_size: 200}
    for_each:
      model: [gru, bag]
      seed: [0, 1]
    axes: {}
    combine: full
data:
  name: demo (synthetic)
  origin: generated from seed 0
  options: {data: demo}
  fingerprints:
    train: {rows: 256, hash: 8afb4e89069d81a8255768a03c2ca3c3}
    validation: {rows: 512, hash: 1141593b2b067c7037a617af2db38915}
    unlabeled: {rows: 5000, hash: 1132c66a3a430ae4ce7b9fbb7f7c0d81}
  largest_class: 64
imports: {}
folders: []
cache: null
versions: {python: 3.11.7, tune-ssl: 0.3.0, torch: 2.13.0+cpu, ray: 2.61.0, optuna: 5.1.0, numpy: 2.4.6}
