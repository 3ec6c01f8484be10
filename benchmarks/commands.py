"""Whole commands and their Python twins on small and large generated inputs, and `plan` against the real time.

python -m benchmarks.commands sizes
python -m benchmarks.commands plans
"""

import argparse
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import generated

# What a program that has called the verb before would already have loaded.
CALL = """
import sys, time, torch, tune_ssl, tune_ssl.reporting.page.render
from tune_ssl import {verb}
began = time.perf_counter()
{verb}(*{arguments!r}, **{options!r})
print(time.perf_counter() - began, file=sys.stderr)
"""
BAG = {
    "model": "bag",
    "lr": 0.01,
    "dropout": 0.2,
    "batch_size": 256,
    "epochs": 2,
    "pretext": "skipgram",
    "pretext_size": 1000,
}
CASES = [
    ("data", "1,000 labeled rows", [], {"labeled": "small.csv"}),
    ("data", "100,000 labeled rows, and 300 MB unlabeled", [], {"labeled": "large.csv", "unlabeled": "large.txt"}),
    ("plan", "`from_scratch`, 1,000 rows", [], {"space": "from_scratch", "labeled": "small.csv"}),
    ("plan", "`thesis`", [], {"space": "thesis", "data": "thesis-like"}),
    ("report", "`thesis`: 219 trials of 600 epochs", ["thesis-219"], {}),
    ("report", "2,370 sampled trials of 600 epochs", ["wide-2370"], {}),
    ("export", "a bag of words, trained again on 1,000 rows", ["studies/small", "small-model"], {}),
    ("export", "the same on 100,000 rows", ["studies/large", "large-model"], {}),
    ("predict", "1,000 rows, with that model", ["large-model", "small.csv"], {}),
    ("predict", "1,000,000 rows", ["large-model", "million.txt"], {}),
]
PLANS = [
    ("lr_dropout", ["--data=demo", "--quick", "--seeds=3"]),
    ("methods", ["--data=thesis-like", "--quick", "--seeds=1"]),
    ("from_scratch", ["--labeled=small.csv", "--seeds=1", "--set=epochs=20"]),
    ("one_at_a_time", ["--data=thesis-like", "--quick", "--set=model=gru", "--set=epochs=2"]),
]


def run(*arguments: object) -> tuple[float, float, str]:
    """The seconds, peak MiB and standard error of a Python process."""
    began = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )
    errors = process.stderr.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(errors)
    return time.perf_counter() - began, usage.ru_maxrss / 1024, errors


def write_small_inputs() -> None:
    generated.labeled(1000, classes=10).to_csv("small.csv", index=False)
    generated.thesis_folder(Path("thesis-like"))


def write_all_inputs() -> None:
    import tune_ssl
    from tests.made_up import made_up_study, plausible

    write_small_inputs()
    generated.labeled(100_000).to_csv("large.csv", index=False)
    texts = generated.texts(10_000, 16, 100, seed=9)
    for name, lines in ("large.txt", 2_900_000), ("million.txt", 1_000_000):
        with Path(name).open("w") as file:
            file.writelines(f"{texts[line % len(texts)]} {line}\n" for line in range(lines))
    made_up_study("thesis", plausible(), "thesis-219", epochs=200)
    made_up_study("wide", plausible(), "wide-2370", samples=790, epochs=200)
    for size in "small", "large":
        tune_ssl.search("lr_dropout", labeled=f"{size}.csv", set=BAG, seeds=1, study=f"studies/{size}", quiet=True)


def sizes() -> None:
    print("| Verb | Input | Command | Its peak memory | Python, once imported |\n|---|---|---|---|---|")
    seconds, peak, _ = run("-m", "tune_ssl", "search", "--help")
    print(f"| `--help` | | {seconds:.1f} s | {peak:,.0f} MiB | |")
    for verb, described, arguments, options in CASES:
        # Each export gets an empty cache, or the second would find its weights there.
        fresh = [{"cache": tempfile.mkdtemp(dir=".")} if verb == "export" else {} for _ in range(2)]
        flags = (f"--{name}={value}" for name, value in (options | fresh[0]).items())
        seconds, peak, _ = run("-m", "tune_ssl", verb, *arguments, *flags)
        call = float(run("-c", CALL.format(verb=verb, arguments=arguments, options=options | fresh[1]))[2].split()[-1])
        print(f"| `{verb}` | {described} | {seconds:.1f} s | {peak:,.0f} MiB | {call:.1f} s |", flush=True)


def plans() -> None:
    print("| Search, with `patience=none` | Planned | Took | Error |\n|---|---|---|---|")
    for space, options in PLANS:
        words = ["--space", space, *options, "--set=patience=none", "--study", f"{space}/study"]
        plan = subprocess.run(
            [sys.executable, "-m", "tune_ssl", "plan", "--json", *words], capture_output=True, check=True
        )
        planned, (took, _, _) = json.loads(plan.stdout)["seconds"], run("-m", "tune_ssl", "search", *words)
        print(
            f"| `{space} {' '.join(options)}` | {planned:.0f} s | {took:.0f} s | {planned / took - 1:+.0%} |",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["sizes", "plans"])
    write, measure = {"sizes": (write_all_inputs, sizes), "plans": (write_small_inputs, plans)}[
        parser.parse_args().what
    ]
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        # In another process, since a child's peak memory starts from its parent's.
        (writer := multiprocessing.Process(target=write)).start()
        writer.join()
        measure()
