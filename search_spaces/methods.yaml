description: From word2vec to BERT, each as a small network trained here.
fit: [batch_size, pretext_size]  # from the size of the data
base:
  - {from: word2vec, pretrain_lr: 1e-2, lr: 1e-2}
  - {from: glove, pretrain_lr: 1e-2, lr: 1e-2}
  - {from: cove, pretrain_lr: 3e-3, lr: 2e-3}  # It needs --parallel.
  - {from: elmo, pretrain_lr: 3e-3, lr: 2e-3}
  - {from: ulmfit, pretrain_lr: 1e-2, lr: 1e-2, layers: 1, layer_lr_decay: 0.8}  # Few labels can't train three layers.
  - {from: gpt, pretrain_lr: 1e-3, lr: 2e-3}
  - {from: bert, pretrain_lr: 1e-3, lr: 2e-3}
fixed: {embedding_size: 128, hidden_size: 128, dropout: 0.3, epochs: 60, patience: 5,
        pretext_size: 25k, pretrain_epochs: 12, pretrain_batch_size: 64}
