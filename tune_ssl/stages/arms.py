"""From a trial's settings to its two arms, each a chain of stages."""

from dataclasses import replace

from tune_ssl.corpus.dataset import Dataset
from tune_ssl.imported.parts import Parts, fingerprint_of
from tune_ssl.spec.catalog import PUBLISHED, PretextOptions, pretext_spec
from tune_ssl.spec.settings import Settings
from tune_ssl.stages.costs import fitted_to
from tune_ssl.stages.stage import Classification, Network, Pretraining, Stage
from tune_ssl.training.config import Hardware, TrainConfig


def arms_of(settings: Settings, dataset: Dataset, hardware: Hardware) -> dict[str, Stage]:
    """Each arm's last stage. The longer arm comes first, so that the shorter one fills a core that falls free."""
    config = TrainConfig(
        settings.lr,
        settings.batch_size,
        settings.epochs,
        settings.patience,
        settings.validation_score,
        settings.seed,
        keep_best_weights=True,
    )
    network, published = _network(settings, dataset.parts), fingerprint_of(dataset.parts.weights)
    supervised = fitted_to(
        dataset, Classification("supervised", network, config, dataset.labeled.fingerprint, hardware)
    )
    by_layer = {name: getattr(settings, name) for name in ("freeze", "unfreeze_every", "layer_lr_decay")}
    finetune = replace(supervised, name="finetune", config=replace(supervised.config, **by_layer))
    if not settings.pretrains:
        return {"ssl": replace(finetune, published=published), "supervised": supervised}

    # The pretext's validation loss is a poor guide to the fine-tune, so it ends pretraining only on request.
    resolved, keep_best = settings.resolved(), settings.pretrain_weights == "best"
    config = replace(
        config,
        lr=resolved["pretrain_lr"],
        batch_size=resolved["pretrain_batch_size"],
        epochs=resolved["pretrain_epochs"],
        patience=settings.patience if keep_best else None,
        keep_best_weights=keep_best,
        fixed_validation_noise=settings.pretext_split == "documents",
    )
    if not pretext_spec(settings.pretext).runs_encoder:
        network = replace(network, dropout=0.0)
    pretext, data = pretext_options(settings, dataset.parts), dataset.unlabeled.fingerprint
    pretrain = Pretraining("pretrain", network, config, data, hardware, published=published, pretext=pretext)
    return {"ssl": replace(finetune, parent=fitted_to(dataset, pretrain)), "supervised": supervised}


def stages_of(arms: dict[str, Stage]) -> dict[str, Stage]:
    """Every stage of these arms, by name."""
    return {stage.name: stage for last in arms.values() for stage in last.chain}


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
