description: What the thesis's author would try next, one change at a time.
base: {from: sota, pretext_size: 25k}  # with the GRU; add --set model=feedforward,gru,seq2seq for all three
fit: pretext_size  # or less, where there is less
axes:
  window: [5, 20, none]  # none: whole sentences
  masked_tokens: [1, 5]
  mask_rate: [0.15]
  masking: [bert]  # 80% masked, 10% random, 10% kept
  extra_word: [dropped]  # no 11th word in the vocabulary
  pretext_train_share: [0.9]  # no unused part
  pretrain_epochs: [400]
  newsgroups: [20]
  pretext_size: [50k, none]  # none: the whole corpus
  pretext: [autoencode, reorder, next_word]
  layers: [2]
  pretrain_on: [labeled, both]
combine: one_at_a_time
