"""The GPU's own code, as far as a CPU can check it."""

import os
import sys
from pathlib import Path

import pytest
import torch

from tests.batches import batch_of, encoder_of
from tests.helpers import run_python
from tests.test_models import assert_same_values_and_gradients
from tune_ssl.models.packed_gru import gru_layers
from tune_ssl.models.words import cross_entropy

triton = pytest.importorskip("triton", "3.9", reason="an older interpreter fails with this numpy")
SIZES = [70, 70, 33, 2, 1]


def gru_arguments(hidden=40):
    parameters = (torch.randn(2, 3 * hidden, *width) / 5 for width in ([24], [], [hidden], []))
    return torch.randn(2, sum(SIZES), 24), *parameters, SIZES


def word_arguments():
    return 5 * torch.randn(3, 2, 2500), torch.randint(2500, (3, 2, 1))


def compare_in_the_interpreter():
    from tune_ssl.models import kernels
    from tune_ssl.models.fused import _results

    torch.manual_seed(0)
    sys.modules["tune_ssl.models.fused"]._seconds = lambda *_: 1  # Only a GPU can time them.
    for fused, arguments in (gru_layers, gru_arguments()), (cross_entropy, word_arguments()):
        ours, plain = (_results(each, arguments) for each in (getattr(kernels, fused.name).apply, fused.plain))
        torch.testing.assert_close(ours, plain, atol=1e-4, rtol=1e-4)
        print(fused.choose(*arguments) is not fused.plain)


def test_each_kernel_gives_the_plain_values_and_gradients_and_is_chosen():
    """Triton reads its switch at import, so this takes a process of its own."""
    environment = os.environ | {"TRITON_INTERPRET": "1", "PYTHONPATH": str(Path(__file__).parents[1])}
    code = "import tests.test_kernels as tests; tests.compare_in_the_interpreter()"
    assert run_python(code, env=environment).split() == ["True", "True"]


@pytest.mark.parametrize(
    ("kernel", "tile"),
    [
        ("_gru_forward", "FORWARD_TILE"),
        ("_gru_backward", "BACKWARD_TILE"),
        ("_word_loss_forward", "WORD_TILE"),
        ("_word_loss_backward", "WORD_TILE"),
    ],
)
def test_each_kernel_compiles_for_an_h100(kernel, tile, tmp_path, monkeypatch):
    from tune_ssl.models import kernels

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    function, values = getattr(kernels, kernel), getattr(kernels, tile) | {"HIDDEN": 512}
    types = dict.fromkeys(["carried", "log_totals", "losses", *["from_above"] * ("word" in kernel)], "*fp32")
    types |= dict.fromkeys([*kernels._COUNTS, "words"], "i32") | dict.fromkeys(values, "constexpr")
    signature = {name: (types | {"targets": "*i64"}).get(name, "*bf16") for name in function.arg_names}
    source = triton.compiler.ASTSource(function, signature, {name: values[name] for name in values.keys() & signature})
    options = {name: values[name] for name in kernels._OPTIONS}
    assert triton.compile(source, triton.backends.compiler.GPUTarget("cuda", 90, 32), options).asm["cubin"]


@pytest.mark.parametrize(
    ("kernel", "reason"), [(lambda *both: 2 * cross_entropy.plain(*both), "differ by 100%"), (None, "not callable")]
)
def test_a_wrong_or_failing_kernel_gives_way_to_the_plain_form(monkeypatch, caplog, kernel, reason):
    monkeypatch.setattr("tune_ssl.models.kernels.WordLoss.apply", kernel)
    assert cross_entropy.choose(*word_arguments()) is cross_entropy.plain and reason in caplog.text


def test_a_kernel_that_is_right_but_slower_gives_way_too(monkeypatch, caplog):
    monkeypatch.setattr("tune_ssl.models.kernels.WordLoss.apply", lambda *both: cross_entropy.plain(*both))
    monkeypatch.setattr("tune_ssl.models.fused._seconds", lambda run, _: 1 if run is cross_entropy.plain else 3)
    assert cross_entropy.choose(*word_arguments()) is cross_entropy.plain and "3.0 times as long" in caplog.text


@pytest.mark.parametrize("model", ["feedforward", "gru", "seq2seq"])
def test_the_gpu_s_branches_give_the_cpu_s_features_with_dropout_in_bf16(monkeypatch, model):
    def features():
        with torch.autocast("cpu", torch.bfloat16):
            return encoder(batch_of([7, 4, 1], 2)).float()

    (encoder := encoder_of(model, layers=2).train()).vectors.rate = 0.5
    on_a_cpu = features()
    monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    monkeypatch.setattr("tune_ssl.models.packed_gru.gru_layers", gru_layers.plain)
    torch.testing.assert_close(features(), on_a_cpu, atol=0.02, rtol=0.02)


def test_the_feed_forward_layer_s_one_product_equals_its_sum_over_positions(monkeypatch):
    encoder, batch = encoder_of("feedforward"), batch_of([7, 4, 1], 2)
    by_position = encoder(batch)
    monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    assert_same_values_and_gradients(encoder(batch), by_position, encoder)
