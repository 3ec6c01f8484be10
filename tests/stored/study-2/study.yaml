format: 2
name: methods
commands: [tune-ssl search --space methods --data demo --set embedding_size=4 --set hidden_size=4 --set epochs=2 --set pretrain_epochs=1
    --set pretext_size=200 --set batch_size=64 --seeds 1 --study study-2]
quick: false
algorithm: grid
objective: ssl_performance
space:
  description: From word2vec to BERT, each as a small network trained here.
  include:
  - base:
    - {pretext_size: 200, embedding_size: 4, batch_size: 64, hidden_size: 4, dropout: 0.3, lr: 0.002, masked_tokens: 3, preset: word2vec,
      pretrain_lr: 0.003, epochs: 2, patience: 5, pretrain_epochs: 1, pretrain_batch_size: 64}
    - {pretext_size: 200, embedding_size: 4, batch_size: 64, hidden_size: 4, dropout: 0.3, lr: 0.002, masked_tokens: 3, preset: glove,
      pretrain_lr: 0.003, epochs: 2, patience: 5, pretrain_epochs: 1, pretrain_batch_size: 64}
    - {pretext_size: 200, embedding_size: 4, batch_size: 64, hidden_size: 4, dropout: 0.3, lr: 0.002, masked_tokens: 3, preset: cove,
      pretrain_lr: 0.003, epochs: 2, patience: 5, pretrain_epochs: 1, pretrain_batch_size: 64}
    - {pretext_size: 200, embedding_size: 4, batch_size: 64, hidden_size: 4, dropout: 0.3, lr: 0.002, masked_tokens: 3, preset: elmo,
      pretrain_lr: 0.003, epochs: 2, patience: 5, pretrain_epochs: 1, pretrain_batch_size: 64}
    - {pretext_size: 200, embedding_size: 4, batch_size: 64, hidden_size: 4, dropout: 0.3, lr: 0.002, masked_tokens: 3, preset: ulmfit,
      pretrain_lr: 0.003, epochs: 2, patience: 5, pretrain_epochs: 1, pretrain_batch_size: 64}
    - {pretext_size: 200, embedding_size: 4, batch_size: 64, hidden_size: 4, dropout: 0.3, lr: 0.002, masked_tokens: 3, preset: gpt,
      pretrain_lr: 0.001, epochs: 2, patience: 5, pretrain_epochs: 1, pretrain_batch_size: 64}
    - {pretext_size: 200, embedding_size: 4, batch_size: 64, hidden_size: 4, dropout: 0.3, lr: 0.002, masked_tokens: 3, preset: bert,
      pretrain_lr: 0.001, epochs: 2, patience: 5, pretrain_epochs: 1, pretrain_batch_size: 64}
    for_each:
      seed: [0]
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
imports: {pretext=translate: a466c23bbefda454e500055a9eb6f540}
folders: []
cache: null
versions: {python: 3.11.7, tune-ssl: 0.2.0, torch: 2.13.0+cpu, ray: 2.61.0, optuna: 5.1.0, numpy: 2.4.6}
