"""A trial's two arms, each a chain of stages, from its settings. Nothing here needs torch."""

import math
from dataclasses import replace

from tune_ssl.corpus.dataset import Dataset
from tune_ssl.hashing import digest
from tune_ssl.imported.parts import Parts, fingerprint_of
from tune_ssl.spec.catalog import FEATURES, PRETEXTS, PUBLISHED, PretextOptions, pretext_spec
from tune_ssl.spec.settings import Settings
from tune_ssl.stages.costs import adapted_to_size
from tune_ssl.stages.kinds import Classification, Encoding, Pretraining, SelfTraining
from tune_ssl.stages.stage import Network, Stage
from tune_ssl.training.config import Hardware, TrainConfig

HEAD_LR, HEAD_STEPS, MOST_HEAD_EPOCHS = 2e-3, 200, 5
STUDENT_LR_SHARE, STUDENT_EPOCHS, STUDENT_PATIENCE = 0.6, 6, 2
"""Self-training starts from a trained classifier, and its epochs are many times as long."""


def arms_of(settings: Settings, dataset: Dataset, hardware: Hardware) -> dict[str, Stage]:
    """Each arm's last stage. The longer arm comes first, so that the shorter one fills a core that falls free."""
    config = _config(settings, settings.lr, settings.batch_size, settings.epochs)
    config = replace(config, patience=settings.patience, keep_best_weights=True)
    network, (data, folds) = _network(settings, dataset.parts), dataset.fingerprint_of("labeled")
    random = Classification(
        "supervised", network, config, data, hardware, folds=folds, class_weight=settings.class_weight
    )
    pretrain = _pretraining(settings, dataset, network, hardware) if settings.pretrains else None
    ssl = _finetuning("finetune", random, settings, dataset, pretrain, guesses=settings.self_training > 0)
    for number in range(1, settings.self_training + 1):
        ssl = _self_training(ssl, number, dataset, hardware)
    if settings.shares_start:
        return {"ssl": ssl, "supervised": _finetuning("supervised", random, settings, dataset, None, guesses=False)}
    return {"ssl": ssl, "supervised": adapted_to_size(dataset, random)}


def stages_of(arms: dict[str, Stage]) -> dict[str, Stage]:
    """Every stage of these arms, by name."""
    return {stage.name: stage for last in arms.values() for stage in last.chain}


def _config(settings: Settings, lr: float, batch_size: int, epochs: int) -> TrainConfig:
    modern = {name: getattr(settings, name) for name in ("weight_decay", "clip_norm", "warmup", "lr_schedule")}
    scheduled = epochs if settings.lr_schedule != "constant" or 0 < settings.warmup < 1 else None
    return TrainConfig(
        lr, batch_size, epochs, None, settings.validation_score, settings.seed, **modern, scheduled_epochs=scheduled
    )


def _pretraining(settings: Settings, dataset: Dataset, network: Network, hardware: Hardware) -> Stage:
    # The pretext's validation loss is a poor guide to the fine-tune, so it ends pretraining only on request.
    resolved, keep_best = settings.resolved(), settings.pretrain_weights == "best"
    config = replace(
        _config(settings, resolved["pretrain_lr"], resolved["pretrain_batch_size"], resolved["pretrain_epochs"]),
        patience=settings.patience if keep_best else None,
        keep_best_weights=keep_best,
        fixed_validation_noise=settings.pretext_split == "documents",
    )
    if not pretext_spec(settings.pretext).runs_encoder:
        network = replace(network, dropout=0.0)
    pretext, (data, folds) = pretext_options(settings, dataset.parts), dataset.fingerprint_of("unlabeled")
    published = fingerprint_of(dataset.parts.weights)
    pretrain = Pretraining(
        "pretrain", network, config, data, hardware, published=published, folds=folds, pretext=pretext
    )
    if not needs_new_head(settings, dataset.parts):
        return adapted_to_size(dataset, pretrain)
    # The gradients of an untrained head would undo what the encoder knows.
    epochs = min(MOST_HEAD_EPOCHS, math.ceil(HEAD_STEPS * config.batch_size / len(dataset.unlabeled.train)))
    alone = TrainConfig(HEAD_LR, config.batch_size, epochs, None, "mean", settings.seed, freeze="encoder")
    head = adapted_to_size(dataset, replace(pretrain, name="pretrain_head", config=alone))
    return adapted_to_size(dataset, replace(pretrain, parent=head))


def needs_new_head(settings: Settings, parts: Parts) -> bool:
    """Whether a published network is to go on pretraining, on a built-in task that it has no head for."""
    if not (parts.architecture and settings.pretrains) or settings.pretext not in PRETEXTS.keys() - {"contrastive"}:
        return False
    return settings.pretext != parts.architecture.pretext or not parts.has_head


def _finetuning(
    name: str, random: Classification, settings: Settings, dataset: Dataset, pretrain: Stage | None, guesses: bool
) -> Classification:
    """From the pretraining, or else the published start. Behind a frozen published network, only a classifier runs."""
    published = None if pretrain else fingerprint_of(dataset.parts.weights)
    stage = replace(random, name=name, guesses_at=dataset.fingerprint_of("to_guess")[0] if guesses else None)
    if not (settings.pretrained and settings.freeze == "encoder"):
        by_layer = {name: getattr(settings, name) for name in ("freeze", "unfreeze_every", "layer_lr_decay")}
        config = replace(stage.config, **by_layer)
        return adapted_to_size(dataset, replace(stage, config=config, parent=pretrain, published=published))
    parent, frozen = pretrain, replace(stage.network, dropout=0.0)
    config, folds = TrainConfig(0, 1, 0, None, "mean", 0, freeze="encoder"), pretrain.folds if pretrain else 1
    for texts, called in {"labeled": name, "to_guess": "self_training"}.items():
        if texts == "labeled" or guesses:
            data = digest(
                [each.distinct_texts[texts].fingerprint for each in (dataset.folds if folds > 1 else [dataset])]
            )
            parent = Encoding(
                f"{called}_features", frozen, config, data, stage.hardware, parent, published, folds, texts=texts
            )
    network = Network(FEATURES, frozen.hidden_size, frozen.hidden_size, settings.dropout)
    return adapted_to_size(dataset, replace(stage, network=network, parent=parent))


def _self_training(teacher: Classification, number: int, dataset: Dataset, hardware: Hardware) -> SelfTraining:
    config = teacher.config
    if number == 1:
        patience = config.patience and min(config.patience, STUDENT_PATIENCE)
        epochs = min(config.epochs, STUDENT_EPOCHS)
        config = replace(config, lr=STUDENT_LR_SHARE * config.lr, epochs=epochs, patience=patience, unfreeze_every=None)
        config = replace(config, warmup=0.0, lr_schedule="linear", scheduled_epochs=epochs)
    name = "self_training" + f"_{number}" * (number > 1)
    student = SelfTraining(name, teacher.network, config, teacher.data, hardware, teacher, folds=teacher.folds)
    return adapted_to_size(dataset, replace(student, class_weight=teacher.class_weight, guesses_at=teacher.guesses_at))


def _network(settings: Settings, parts: Parts) -> Network:
    if known := parts.architecture:
        return Network(PUBLISHED, known.hidden_size, known.hidden_size, settings.dropout, known.layers, str(known))
    is_bag = settings.model == "bag"
    hidden, layers = (settings.embedding_size, 1) if is_bag else (settings.hidden_size, settings.layers)
    sizes = settings.embedding_size, hidden, settings.dropout, layers
    return Network(settings.model, *sizes, code=fingerprint_of(parts.encoder))


def pretext_options(settings: Settings, parts: Parts) -> PretextOptions:
    values = {name: getattr(settings, name) for name in pretext_spec(settings.pretext).settings}
    values |= {"masked_tokens": None} if settings.mask_rate and settings.pretext == "masked" else {}
    return PretextOptions(settings.pretext, **values, code=fingerprint_of(parts.pretext))
