"""A connection to an AWS account, and what a cluster finds there."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

from tune_ssl.errors import InputError

IMAGE = "Deep Learning Base OSS Nvidia Driver GPU AMI (Ubuntu 24.04)*"


@contextlib.contextmanager
def connected(region: str) -> Iterator[Any]:
    """A boto3 session, whose errors become ones with a remedy."""
    try:
        import boto3
        from botocore.exceptions import BotoCoreError, ClientError
    except ImportError as error:
        raise InputError("This needs the cluster extra. In the checkout, run: pip install '.[cluster]'") from error
    try:
        yield boto3.Session(region_name=region)
    except (BotoCoreError, ClientError) as error:
        raise InputError(
            f"AWS, in {region}: {str(error).rstrip('.')}. Check your connection, and that `aws configure` or "
            "AWS_PROFILE gives credentials with that permission."
        ) from error


def filters(**values: Iterable[str]) -> list[dict[str, Any]]:
    return [{"Name": name.replace("_", "-"), "Values": list(each)} for name, each in values.items()]


def zones_with(ec2: Any, instance_type: str) -> set[str]:
    offers = ec2.describe_instance_type_offerings(
        LocationType="availability-zone", Filters=filters(instance_type=[instance_type])
    )
    return {offer["Location"] for offer in offers["InstanceTypeOfferings"]}


def latest_image(ec2: Any) -> str:
    """Only Amazon's own, since anyone can publish an image under that name."""
    images = ec2.describe_images(Owners=["amazon"], Filters=filters(name=[IMAGE], architecture=["x86_64"]))["Images"]
    if not images:
        raise InputError(f"This region has no '{IMAGE}'. Fill in ImageId by hand, with Ubuntu 24.04 and a GPU driver.")
    return max(images, key=lambda image: image["CreationDate"])["ImageId"]


def public_subnet(ec2: Any, instance_types: Iterable[str]) -> dict[str, Any]:
    """One that gives public addresses, in a zone with all these types. The default VPC's come first."""
    zones = {name: zones_with(ec2, name) for name in instance_types}
    if lacking := [name for name, its in zones.items() if not its]:
        raise InputError(f"This region has no {lacking[0]}. Change the region or that InstanceType.")
    subnets = [
        subnet
        for subnet in ec2.describe_subnets()["Subnets"]
        if subnet["MapPublicIpOnLaunch"] and all(subnet["AvailabilityZone"] in its for its in zones.values())
    ]
    if not subnets:
        raise InputError(
            f"No subnet here gives public addresses in a zone with {' and '.join(zones)}. Run "
            "`aws ec2 create-default-vpc`, or fill in SubnetIds by hand."
        )
    return min(subnets, key=lambda subnet: (not subnet["DefaultForAz"], subnet["AvailabilityZone"], subnet["SubnetId"]))
