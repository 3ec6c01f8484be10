"""A synthetic corpus in which unlabeled text has something to teach.

Each topic has two sets of words. The labeled training texts use the first set alone, while validation texts and
unlabeled documents mix both. Only pretraining can learn which topic a word of the second set belongs to.
Its translation pairs teach the same: a made-up language has one word where the two sets have two.
"""

import functools

import numpy as np

from tune_ssl.corpus.corpus import Corpus, LabeledTexts

TOPICS = {
    "weather": ("rain wind cold", "drizzle gale chilly"),
    "cooking": ("fry pan tasty", "sear skillet savory"),
    "travel": ("trip bag hotel", "journey luggage inn"),
    "money": ("pay price cash", "remit fare coins"),
}
FILLERS = ["the", "a", "my", "our", "and", "with", "for", "about", "very", "again", "today", "please"]
SEED = 0
TOPIC_WORD_SHARE = 0.7
TRAIN_ROWS, VALIDATION_ROWS = 256, 512
DOCUMENTS, SENTENCES_A_DOCUMENT, SENTENCE_LENGTH = 5_000, 4, 36
PAIRS, PAIR_LENGTH = 30_000, 8


@functools.cache
def demo_corpus(shuffled: bool = False) -> Corpus:
    """With `shuffled`, the unlabeled words are dealt out anew across the corpus, which leaves nothing to learn."""
    # RandomState's streams are frozen, so the corpus is the same under every version of NumPy.
    rng = np.random.RandomState(SEED)
    names = list(TOPICS)
    topic_words = np.array([" ".join(sets).split() for sets in TOPICS.values()], dtype=object)
    both_sets = topic_words.shape[1]

    def draw(topics: np.ndarray, length: int, usable: int) -> np.ndarray:
        shape = len(topics), length
        on_topic = topic_words[topics[:, None], rng.randint(usable, size=shape)]
        filler = np.array(FILLERS, dtype=object)[rng.randint(len(FILLERS), size=shape)]
        return np.where(rng.random_sample(shape) < TOPIC_WORD_SHARE, on_topic, filler)

    def labeled(rows: int, usable: int) -> LabeledTexts:
        topics = np.arange(rows) % len(names)
        texts = zip(draw(topics, 6, usable), rng.randint(3, 7, size=rows), strict=True)
        return LabeledTexts([" ".join(words[:length]) for words, length in texts], [names[topic] for topic in topics])

    train, validation = labeled(TRAIN_ROWS, both_sets // 2), labeled(VALIDATION_ROWS, both_sets)
    words = draw(rng.randint(len(names), size=DOCUMENTS * SENTENCES_A_DOCUMENT), SENTENCE_LENGTH, both_sets)
    if shuffled:
        words = words.ravel()[rng.permutation(words.size)]
    documents = words.reshape(DOCUMENTS, SENTENCES_A_DOCUMENT, SENTENCE_LENGTH).tolist()
    sources = draw(rng.randint(len(names), size=PAIRS), PAIR_LENGTH, both_sets)
    if shuffled:
        sources = sources.ravel()[rng.permutation(sources.size)].reshape(sources.shape)
    meanings = {word: words[place % (both_sets // 2)] for words in topic_words for place, word in enumerate(words)}
    foreign = {word: (word if shuffled else meanings.get(word, word))[::-1] + "o" for word in [*meanings, *FILLERS]}
    return Corpus(
        name="demo-shuffled (synthetic)" if shuffled else "demo (synthetic)",
        origin=f"generated from seed {SEED}",
        train=train,
        validation=validation,
        documents=[". ".join(map(" ".join, document)) + "." for document in documents],
        pairs=[(" ".join(row), " ".join(map(foreign.__getitem__, row))) for row in sources.tolist()],
    )
