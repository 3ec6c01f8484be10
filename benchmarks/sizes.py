"""Time and peak memory of whole commands on large generated inputs.

python -m benchmarks.sizes report    # 237 and 2,370 trials with three curves of 200 epochs each
python -m benchmarks.sizes data      # a 1 GB unlabeled file
python -m benchmarks.sizes predict MODEL_DIR    # 100,000 and 1,000,000 rows
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

TEXT = "my card is not working and the transfer to a new account failed please help me with this fee"


def measured(*arguments: object) -> str:
    began = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "tune_ssl", *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("The command failed.")
    return f"{time.perf_counter() - began:.1f} s, {usage.ru_maxrss / 1024:,.0f} MiB at its peak"


def write_lines(path: Path, lines: int, header: str = "", end: str = "") -> Path:
    """Different lines of about 100 bytes."""
    texts = [" ".join(row) for row in np.random.RandomState(0).choice(TEXT.split(), (1000, 19))]
    with path.open("w") as file:
        file.write(header)
        file.writelines(f"{texts[line % 1000]} {line}{end.format(line % 3)}\n" for line in range(lines))
    return path


def make_study(folder: Path, space: str, trials: int) -> None:
    from tests.made_up import made_up_study, plausible

    made_up_study(space, plausible(), folder, samples=trials // 3 if space == "wide" else None, epochs=200)


def report(folder: Path) -> None:
    import multiprocessing

    for space, trials in ("thesis", 219), ("wide", 237), ("wide", 2370):
        study = folder / f"{space}{trials}"
        # In another process, since a child's peak memory starts from its parent's.
        (maker := multiprocessing.Process(target=make_study, args=(study, space, trials))).start()
        maker.join()
        cost = measured("report", study)
        print(f"{space}, {trials:,} trials: {cost}; the page has {(study / 'report.html').stat().st_size / 1e6:.1f} MB")


def data(folder: Path) -> None:
    labeled = write_lines(folder / "labeled.csv", 2000, "text,label\n", ",class{}")
    unlabeled = write_lines(folder / "unlabeled.txt", 10_500_000)
    print(
        f"{unlabeled.stat().st_size / 1e9:.2f} GB: {measured('data', '--labeled', labeled, '--unlabeled', unlabeled)}"
    )


def predict(folder: Path, model: str) -> None:
    for rows in 100_000, 1_000_000:
        print(
            f"{rows:,} rows: {measured('predict', model, write_lines(folder / 'new.csv', rows, 'text' + os.linesep))}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["report", "data", "predict"])
    parser.add_argument("model", nargs="*")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        {"report": report, "data": data, "predict": predict}[options.what](Path(scratch), *options.model)
