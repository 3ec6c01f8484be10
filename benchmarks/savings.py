"""What the cache, `patience` and ASHA save on one grid of the synthetic demo data.

python -m benchmarks.savings
"""

from benchmarks.algorithms import history
from tune_ssl.cluster.resources import Cluster
from tune_ssl.cluster.session import ray_session
from tune_ssl.storage.schema import STAGES

LONGER = {"epochs": 80, "pretext_size": 4000}


def main() -> None:
    with ray_session(cpus=Cluster.local("auto").cpus):
        every_epoch = history(set=LONGER | {"patience": None})
        patient, pruned = (history(set=LONGER, asha=asha) for asha in (False, True))
    unshared = every_epoch[[f"{stage}_seconds" for stage in STAGES]].sum().sum()
    print("| With | Seconds of training | Share | Best `ssl_loss` |\n|---|---|---|---|")
    for name, seconds, trials in (
        ("every stage of every trial", unshared, every_epoch),
        ("the cache", every_epoch.seconds.sum(), every_epoch),
        ("and `patience=20`", patient.seconds.sum(), patient),
        ("and `--asha`", pruned.seconds.sum(), pruned),
    ):
        print(f"| {name} | {seconds:.0f} | {seconds / unshared:.0%} | {trials.ssl_loss.min():.4f} |")


if __name__ == "__main__":
    main()
