"""Published networks, as tiny ones with random weights in a folder."""

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from tune_ssl.corpus.demo import FILLERS, TOPICS
from tune_ssl.imported.architecture import SIGHTS

WORDS = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", "[MASK]", *FILLERS, *" ".join(map(" ".join, TOPICS.values())).split()]
SIZES = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2, "num_key_value_heads": 2}
SIZES |= {"intermediate_size": 16, "hidden_dim": 16, "max_position_embeddings": 140, "vocab_size": len(WORDS) + 3}


def publish(kind, folder="Net", **changes):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(
        kind, **SIZES, pad_token_id=1, bos_token_id=0, eos_token_id=2, **{"tie_word_embeddings": True} | changes
    )
    automatic = transformers.AutoModelForCausalLM if SIGHTS[kind] == "forwards" else transformers.AutoModelForMaskedLM
    (network := automatic.from_config(config).eval()).save_pretrained(folder)
    tokenizer = Tokenizer(models.WordLevel({word: number for number, word in enumerate(WORDS)}, "[UNK]"))
    tokenizer.pre_tokenizer, special = pre_tokenizers.WhitespaceSplit(), {"pad_token": "[PAD]", "unk_token": "[UNK]"}
    if SIGHTS[kind] == "both_ways":
        tokenizer.post_processor = processors.TemplateProcessing("[CLS] $A [SEP]", None, [("[CLS]", 0), ("[SEP]", 2)])
        special |= {"mask_token": "[MASK]"}
    (wrapped := transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, **special)).save_pretrained(folder)
    return network, wrapped
