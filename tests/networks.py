"""Published networks, as tiny ones with random weights in a folder."""

import json
from pathlib import Path

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from tune_ssl.corpus.demo import FILLERS, TOPICS

SIGHTS = dict.fromkeys(("bert", "distilbert", "roberta", "xlm-roberta", "mpnet", "modernbert"), "both_ways")
SIGHTS |= dict.fromkeys(("gpt2", "llama"), "forwards")
WORDS = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", "[MASK]", *FILLERS, *" ".join(map(" ".join, TOPICS.values())).split()]
SIZES = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2, "num_key_value_heads": 2}
SIZES |= {"intermediate_size": 16, "hidden_dim": 16, "max_position_embeddings": 140, "vocab_size": len(WORDS) + 3}


def publish(kind, folder="Net", **changes):
    torch.manual_seed(0)
    changes |= {"local_attention": 4, "cls_token_id": 0, "sep_token_id": 2} if kind == "modernbert" else {}
    config = transformers.AutoConfig.for_model(
        kind, pad_token_id=1, bos_token_id=0, eos_token_id=2, **SIZES | {"tie_word_embeddings": True} | changes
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


def declare(pooling="mean_tokens", normalizes=True, prefix=None, folder="Net"):
    """As a repository of sentence-transformers does."""
    files = {
        "1_Pooling/config.json": {"pooling_mode_max_tokens": False, f"pooling_mode_{pooling}": True},
        "modules.json": [
            {"type": f"sentence_transformers.models.{name}"} for name in ["Pooling", "Normalize"][: 1 + normalizes]
        ],
        "config_sentence_transformers.json": {"prompts": {"query": prefix}, "default_prompt_name": "query"},
    }
    Path(folder, "1_Pooling").mkdir(exist_ok=True)
    for name, values in files.items():
        Path(folder, name).write_text(json.dumps(values))
