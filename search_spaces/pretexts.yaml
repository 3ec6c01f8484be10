description: Every pretraining task, on a small LSTM that reads one way and one that reads each way.
fit: [batch_size, pretext_size]  # from the size of the data
fixed: {embedding_size: 128, hidden_size: 128, dropout: 0.3, lr: 2e-3, epochs: 60, patience: 5, window: none,
        pretext_size: 25k, pretrain_epochs: 12, pretrain_lr: 3e-3, pretrain_batch_size: 64}
for_each:
  model: [lstm, elmo]
axes:  # A pair that makes no sense is left out, with its reason. translate needs --parallel.
  pretext: [masked, autoencode, reorder, next_word, skipgram, fasttext, glove, translate, causal, bilm, contrastive]
