"""Turning text into tokens: by the thesis's rules for its own data, and by rules for any language for users'."""

import itertools
import re
from collections.abc import Sequence

from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, trainers

from tune_ssl.corpus.corpus import INVISIBLE, TURKISH_I, Corpus

# No text yields one of these: the thesis's rules delete angle brackets, and the others split them off.
SPECIAL_TOKENS = ("<pad>", "<unknown>", "<start>", "<mask>")
PAD, UNKNOWN, START, MASK = range(len(SPECIAL_TOKENS))

_DELETED = ',"()[]:^<>*~_|#{}+'
_FROM_SENTENCES = str.maketrans("", "", _DELETED)
_NOT_PROSE = re.compile(r"---|==|\\\\|//|@")

# A word is a run of letters and digits. In a script without spaces, and for punctuation and emoji, it is one sign.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = rf"[\p{{L}}\p{{N}}&&[^{_UNSPACED}]][\p{{L}}\p{{N}}\p{{M}}&&[^{_UNSPACED}]]*|(?=\S)\X"

_SENTENCE_END = re.compile(r"(?<=[.!?\u2026\u0964\u061f])\s+|(?<=[\u3002\uff01\uff1f])|\n\s*\n")

MIN_WORD_COUNT = 2
SUBWORD_SAMPLE_DOCUMENTS = 20_000


def thesis_sentences(document: str) -> list[list[str]]:
    """The words of each sentence, without the rules, code and addresses that fill newsgroup posts."""
    cleaned = (sentence.translate(_FROM_SENTENCES) for sentence in re.split(r"[.!?]+", document))
    return [sentence.lower().split() for sentence in cleaned if not _NOT_PROSE.search(sentence)]


class Splitter:
    """Splits texts into words; or into pieces that it learns from a corpus, or that a published network knows."""

    def __init__(self, thesis_rules: bool = False):
        self.thesis_rules = thesis_rules
        self._tokenizer = self._pipeline(models.BPE(unk_token=SPECIAL_TOKENS[UNKNOWN]))
        self.vocabulary: list[str] | None = None
        """Of pieces. That of words depends on the windows."""

    def learn_subwords(self, corpus: Corpus, size: int) -> None:
        sample = corpus.documents[:: max(1, len(corpus.documents) // SUBWORD_SAMPLE_DOCUMENTS)]
        trainer = trainers.BpeTrainer(
            vocab_size=size, min_frequency=2, special_tokens=list(SPECIAL_TOKENS), show_progress=False
        )
        labeled = [] if corpus.fold_sizes else corpus.train.texts  # With folds, they are all scored.
        self._tokenizer.train_from_iterator(itertools.chain(labeled, sample), trainer)
        # Afresh, or a text that spells a special token would be read as one.
        self._tokenizer = self._pipeline(self._tokenizer.model)
        self.vocabulary = sorted(numbers := self._tokenizer.get_vocab(), key=numbers.__getitem__)

    def adopt(self, published: str) -> None:
        """A published tokenizer's pieces come after `SPECIAL_TOKENS`, in their own order."""
        self._tokenizer = plain_tokenizer(published)
        pieces = map(self._tokenizer.id_to_token, range(max(self._tokenizer.get_vocab().values()) + 1))
        self.vocabulary = [*SPECIAL_TOKENS, *(piece or "" for piece in pieces)]

    def _pipeline(self, model: models.Model) -> Tokenizer:
        tokenizer = Tokenizer(model)
        if self.thesis_rules:
            deleted = normalizers.Replace(Regex(f"[{re.escape(_DELETED + '.!?')}]"), "")
            tokenizer.normalizer = normalizers.Sequence([deleted, normalizers.Lowercase()])
            tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
        else:
            tokenizer.normalizer = normalizers.Sequence(
                [
                    normalizers.Replace(Regex(INVISIBLE), ""),
                    normalizers.NFKC(),
                    normalizers.Replace("\u2019", "'"),
                    normalizers.Replace(Regex(TURKISH_I), "i"),
                    normalizers.Lowercase(),
                ]
            )
            tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(_WORD), "removed", invert=True)
        return tokenizer

    def tokens(self, text: str) -> list[str]:
        tokenizer, text = self._tokenizer, well_formed(text)
        if self.vocabulary:
            return tokenizer.encode(text, add_special_tokens=False).tokens
        return [word for word, _ in tokenizer.pre_tokenizer.pre_tokenize_str(tokenizer.normalizer.normalize_str(text))]

    def passages(self, document: str) -> list[list[str]]:
        """The runs of tokens that windows slide over."""
        return self.sentences(document) if self.thesis_rules else [self.tokens(document)]

    def sentences(self, document: str) -> list[list[str]]:
        if not self.thesis_rules:
            return list(map(self.tokens, _SENTENCE_END.split(document)))
        sentences = thesis_sentences(document)
        return [self.tokens(" ".join(words)) for words in sentences] if self.vocabulary else sentences

    def standalone(self, vocabulary: Sequence[str]) -> str:
        """The JSON of a `tokenizers.Tokenizer` that gives a text its numbers under this vocabulary."""
        numbers = {word: number for number, word in enumerate(vocabulary)}
        return (
            self._tokenizer if self.vocabulary else self._pipeline(models.WordLevel(numbers, SPECIAL_TOKENS[UNKNOWN]))
        ).to_str()


def plain_tokenizer(description: str) -> Tokenizer:
    """From its JSON. It neither cuts nor pads, and reads a text that spells a special token as text."""
    tokenizer = Tokenizer.from_str(description)
    tokenizer.no_truncation()
    tokenizer.no_padding()
    tokenizer.encode_special_tokens = True
    return tokenizer


def well_formed(text: str) -> str:
    """JSON can hold half of an emoji, which `tokenizers` refuses."""
    return text if text.isascii() else text.encode(errors="replace").decode()
