"""Plans, data, status and the cache as text."""

from collections.abc import Mapping
from typing import Any

from tune_ssl.storage.reader import caption
from tune_ssl.storage.schema import SCORES, STATUSES
from tune_ssl.tuning.planning import Plan
from tune_ssl.wording import count, duration, gain_text, metric_name, printable, score_text, size

LONG_ON_A_CPU = 12 * 3600


def plan_text(plan: Plan) -> str:
    soonest, latest = map(duration, plan.seconds_range)
    named = f" ({plan.named_trials:,} named)" * (plan.named_trials != plan.trials)
    lines = [
        f"{plan.space}, {plan.algorithm} ({caption(plan.data, plan.quick)})",
        f"{count(plan.trials, 'trial')}{named} of {count(plan.configurations, 'configuration')}, "
        f"{plan.trials_to_run:,} to run. {count(plan.stages, 'distinct stage')}, {plan.cached_stages:,} cached.",
        *(f"Left out {count(number, 'configuration')}: {reason}." for reason, number in plan.left_out.items()),
        *(f"{name} has changed since the study used it, so its trials count as missing." for name in plan.changed),
    ]
    if plan.trials_to_run:
        span = f"About {latest}" if soonest == latest else f"From {soonest} to {latest}"
        lines.append(f"{span} on {plan.hardware} in {plan.precision}.")
    if plan.device == "cpu" and plan.seconds_range[1] > LONG_ON_A_CPU:
        remedy = "Lower epochs with --set" if plan.quick else "Add --quick for small models and few epochs"
        lines.append(f"That is a long wait on a CPU. {remedy}, or run it on a GPU.")
    return printable("\n".join(lines))


def data_text(data: Mapping[str, Any]) -> str:
    splits = ", ".join(f"{rows:,} {name}" for name, rows in data["splits"].items() if rows)
    if data["folds"]:
        splits = splits.replace("validation", f"of them scored in {data['folds']} folds")
    windows = ", ".join(f"{rows:,} {name}" for name, rows in data["windows"].items())
    fewest, most = data["class_sizes"]
    lines = [
        f"Data        {data['data']}" + f": {data['origin']}" * (data["origin"] not in data["data"]),
        f"Labeled     {data['rows']:,} rows ({splits}); the longest has {count(data['longest_text'], 'word')}",
        f"Classes     {data['classes']:,}, with {fewest:,} to {most:,} training rows each",
        f"Unlabeled   {count(data['documents'], 'document')}; windows: {windows or 'too few'}",
        f"Vocabulary  {count(data['vocabulary'], 'word')}; {data['unknown_share']:.1%} of validation words are unknown",
        *(["", *data["notes"]] if data["notes"] else []),
        "",
        "As the models see them:",
        *(f"  [{sample['label']}] {sample['text']}" for sample in data["labeled_samples"]),
        *(f"  (window) {text}" for text in data["window_samples"]),
    ]
    return printable("\n".join(lines))


def cache_text(cache: Mapping[str, Any]) -> str:
    freed = f" Pruning freed {size(cache['freed_bytes'])}." * bool(cache["freed_bytes"])
    held = f"{count(cache['stages'], 'stage')} and {count(cache['checkpoints'], 'checkpoint')}"
    return printable(f"{cache['cache']} holds {held} in {size(cache['bytes'])}.{freed}")


def studies_text(studies: Mapping[str, Any]) -> str:
    lines = (f"{job['state']:10} {job['submitted']}  {name}" for name, job in studies.items())
    return printable("\n".join(lines) or "No study has been submitted to this cluster.")


def activity_text(configuration: str, seed: int, stage: str, epoch: int, epochs: int) -> str:
    return f"{configuration} seed={seed}: {stage}" + f", epoch {epoch}/{epochs}" * (epoch <= epochs)


def status_text(status: Mapping[str, Any]) -> str:
    counts = [f"{status[name]:,} {name}" for name in (*STATUSES, "remaining") if status[name] or name == "completed"]
    if status["running"]:
        state = "running" + (f", about {duration(status['seconds_left'])} left" if status["seconds_left"] else "")
    else:
        state = "stopped; run its search again to go on" if status["remaining"] or status["failed"] else "finished"
    lines = [
        f"{status['study']} ({caption(status['data'], status['quick'])}): {state}",
        f"Trials: {', '.join(counts)}",
        *(f"  {activity_text(**activity)}" for activity in status["training"]),
        *(f"  {line}" for line in status["waiting"]),
    ]
    if best := status["best"]:
        settings = (
            f"{name}={value}"
            for name, value in best.items()
            if name not in ("configuration_id", "seeds", "gain", *SCORES)
        )
        metric = status["metric"]
        supervised, ssl = (score_text(metric, best[f"{arm}_{metric}"]) for arm in ("supervised", "ssl"))
        lines += [
            f"Best by {status['objective'].replace('ssl_performance', 'gain')}: {' '.join(settings)}",
            f"  supervised {metric_name(metric)} {supervised}, SSL {ssl}, gain {gain_text(metric, best['gain'])}, "
            f"over {count(best['seeds'], 'seed')}",
        ]
    return printable("\n".join(lines))
