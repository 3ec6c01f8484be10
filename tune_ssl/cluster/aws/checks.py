"""What would leave a search waiting for a worker for ever."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tune_ssl.cluster.aws.account import zones_with
from tune_ssl.cluster.aws.launch_file import LaunchFile

QUOTAS = {
    "G and VT": (r"g\d|gr\d|vt\d", "L-DB2E81BA", "L-3819A6DF"),
    "P": (r"p\d", "L-417A185B", "L-7212CCBC"),
    "standard": (r"(?:[acdhimrtz]|im|is)\d", "L-1216C47A", "L-34B43A08"),
}
"""For each family: how its types begin, and the codes of its vCPU quotas on demand and for spot."""
SPOT_ROLE = "AWSServiceRoleForEC2Spot"


def obstacles(file: LaunchFile, session: Any) -> Iterator[str]:
    """Each with its remedy."""
    ec2 = session.client("ec2")
    if file.unfilled:
        yield f"{file.path} still has lines to fill in. Run `tune-ssl cluster setup`."
    elif not Path(key := file.config["auth"]["ssh_private_key"]).expanduser().exists():
        yield f"The key {key} is not here. Copy it from the machine that ran `cluster setup`."
    subnets = file.value("SubnetIds")
    zones = (
        {each["AvailabilityZone"] for each in ec2.describe_subnets(SubnetIds=subnets)["Subnets"]} if subnets else None
    )
    for node in (each["node_config"] for each in file.nodes.values()):
        kind, is_spot = node["InstanceType"], node.get("InstanceMarketOptions", {}).get("MarketType") == "spot"
        if not (offering := zones_with(ec2, kind)):
            yield f"{file.region} has no {kind}. Change that InstanceType, or the region and run `cluster setup`."
            continue
        if zones and zones.isdisjoint(offering):
            yield f"The subnet's zone has no {kind}. Give SubnetIds one in {', '.join(sorted(offering))}."
        cores = ec2.describe_instance_types(InstanceTypes=[kind])["InstanceTypes"][0]["VCpuInfo"]["DefaultVCpus"]
        yield from _short_quota(session, kind, cores, is_spot)
        if is_spot and not _has_spot_role(session.client("iam")):
            yield (
                "The account lacks the role for spot instances, which the head may not make. Run: "
                "aws iam create-service-linked-role --aws-service-name spot.amazonaws.com"
            )


def _short_quota(session: Any, kind: str, cores: int, is_spot: bool) -> Iterator[str]:
    quotas = session.client("service-quotas")
    for family, (beginning, *codes) in QUOTAS.items():
        if re.match(beginning, kind):
            named = {"ServiceCode": "ec2", "QuotaCode": codes[is_spot]}
            try:
                allowed = quotas.get_service_quota(**named)["Quota"]["Value"]
            except quotas.exceptions.NoSuchResourceException:  # It has never been changed.
                allowed = quotas.get_aws_default_service_quota(**named)["Quota"]["Value"]
            if allowed < cores:
                yield (
                    f"The account may run {allowed:.0f} vCPUs of {family} {'spot ' * is_spot}instances, and one {kind} "
                    f"has {cores}. Ask for more: aws service-quotas request-service-quota-increase --region "
                    f"{session.region_name} --service-code ec2 --quota-code {codes[is_spot]} "
                    f"--desired-value {4 * cores}"
                )


def _has_spot_role(iam: Any) -> bool:
    try:
        return bool(iam.get_role(RoleName=SPOT_ROLE))
    except iam.exceptions.NoSuchEntityException:
        return False
