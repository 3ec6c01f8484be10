"""Settings that make no sense together, or on the data at hand."""

from tune_ssl.corpus.dataset import Datasets
from tune_ssl.spec.catalog import PUBLISHED, pretext_spec
from tune_ssl.spec.settings import Settings, is_import_path

FEWEST_TO_GUESS, MOST_GUESSED_SCORES = 10, 100_000_000


def conflict(settings: Settings, datasets: Datasets) -> str | None:
    """Why there can be no trial with these settings, if there can't."""
    for check in _among_settings, _with_the_data, _with_the_network, _with_the_encoder:
        if reason := check(settings, datasets):
            return reason
    return None


def _among_settings(settings: Settings, datasets: Datasets) -> str | None:
    if settings.pretext_train_share + settings.pretext_validation_share > 1 + 1e-9:
        return "pretext_train_share and pretext_validation_share add up to more than 1"
    if settings.model == PUBLISHED and not settings.pretrained:
        return f"model={PUBLISHED} needs `pretrained`, a Hub id or a folder"
    if settings.pretrained and settings.vectors:
        return "a published network has its own word vectors, so `vectors` can't go with `pretrained`"
    if settings.baseline == "published" and not (settings.pretrained or settings.vectors):
        return "baseline=published needs `pretrained` or `vectors` for both arms to start from"
    only_vectors = not pretext_spec(settings.pretext).runs_encoder if settings.pretrains else settings.vectors
    if settings.freeze == "encoder" and only_vectors and settings.model != "bag":
        return "freeze=encoder would keep random layers where only word vectors are pretrained; use freeze=embedding"
    limit = "window" if settings.window else "max_length"
    if settings.pretext == "masked" and not settings.mask_rate and settings.masked_tokens > getattr(settings, limit):
        return f"masked_tokens can be up to {getattr(settings, limit)}, the {limit}; lower it, or raise that"
    return None


def _with_the_data(settings: Settings, datasets: Datasets) -> str | None:
    if settings.pretext == "translate" and not datasets.corpus.pairs:
        return "pretext=translate needs translation pairs, from --parallel FILE"
    if settings.newsgroups == 20 and not datasets.corpus.more_documents:
        return "newsgroups=20 needs the thesis's data, which has five more groups"
    if settings.self_training:
        if (texts := min(map(len, datasets.texts_to_guess(settings)))) < FEWEST_TO_GUESS:
            return f"self_training needs at least {FEWEST_TO_GUESS} texts that have no label, from --unlabeled"
        if texts * (classes := len(datasets.corpus.classes)) > MOST_GUESSED_SCORES:
            return f"with {classes:,} classes, self_training_size can be up to {MOST_GUESSED_SCORES // classes:,}"
    if settings.vectors and (size := datasets.imports.vector_size(settings.vectors)) != settings.embedding_size:
        return f"the vectors of {settings.vectors} need embedding_size={size}"
    return None


def _with_the_network(settings: Settings, datasets: Datasets) -> str | None:
    if not (name := settings.pretrained):
        return None
    architecture = datasets.imports.checkpoint(name).architecture
    if max(settings.max_length, settings.window or 0) > architecture.most_tokens:
        return f"{name} reads {architecture.most_tokens:,} tokens at most, so max_length and window can't be more"
    if settings.pretrains and not pretext_spec(settings.pretext).runs_encoder:
        return f"pretext={settings.pretext} would replace the word vectors that the layers of {name} rely on"
    if settings.pretrains and settings.pretext == "masked" and architecture.mask is None:
        return f"pretext=masked needs a mask token, which {name} lacks; pretext=causal suits it"
    return None


def _with_the_encoder(settings: Settings, datasets: Datasets) -> str | None:
    if not settings.pretrains or settings.pretext == "masked":
        return None  # It suits every encoder, and the rest takes a second to load torch.
    from tune_ssl.models.base import SIGHTS
    from tune_ssl.stages.classes import encoder_class, pretext_class

    model, pretext, imports = settings.model, settings.pretext, datasets.imports
    if settings.pretrained:
        model, sight = settings.pretrained, imports.checkpoint(settings.pretrained).architecture.sight
    else:
        sight = encoder_class(model, imports.code(model) if is_import_path(model) else None).sight
    suitable = pretext_class(pretext, imports.code(pretext) if is_import_path(pretext) else None).sights
    if sight in suitable:
        return None
    if len(suitable) > 1:
        return f"pretext={pretext} makes no sense for {model}, which {SIGHTS[sight]}"
    return f"pretext={pretext} needs an encoder that {SIGHTS[suitable[0]]}, and {model} {SIGHTS[sight]}"
