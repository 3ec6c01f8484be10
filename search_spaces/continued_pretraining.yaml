description: Does your unlabeled text add anything to a published encoder? With a full fine-tune; best on a GPU.
fit: [pretrained, pretext_size]
fixed: {baseline: published, batch_size: 32, dropout: 0, lr: 3e-4, layer_lr_decay: 0.8, epochs: 30, patience: 2,
        warmup: 20, weight_decay: 0.01, clip_norm: 1,
        window: none, mask_rate: 0.15, masking: bert, pretext_size: 20k, pretext_train_share: 0.9,
        pretrain_epochs: 1, pretrain_lr: 3e-5, pretrain_batch_size: 64}
axes:
  pretext: [masked, contrastive]
seeds: 3
