"""`cluster check`, and the launch file's lines, on stubbed clients. The lab runs `setup` and `teardown` on moto."""

import shutil
from pathlib import Path

import boto3
import pytest
import yaml
from botocore.stub import Stubber

from tests.helpers import call_cli
from tests.launch_files import AWS
from tune_ssl.cluster.aws.launch_file import STUDIES, LaunchFile

VALUES = {
    "ssh_private_key": "key",
    "KeyName": "name",
    "ImageId": "ami-1",
    "SubnetIds": ["subnet-1"],
    "SecurityGroupIds": ["sg-1"],
    "IamInstanceProfile": {"Name": "profile"},
    STUDIES: "echo 'export A=s3://b' >> c",
}


def test_filling_keeps_the_user_s_own_lines_and_can_be_undone():
    Path("cluster.yaml").write_text(AWS.read_text().replace("!CHANGE_ME ami-0123456789abcdef0", "ami-mine"))
    assert LaunchFile("cluster.yaml").fill(VALUES) and not LaunchFile("cluster.yaml").fill(VALUES)
    config = yaml.safe_load(Path("cluster.yaml").read_text())
    worker = config["available_node_types"]["gpu"]["node_config"]
    assert (worker["ImageId"], worker["SubnetIds"]) == ("ami-mine", ["subnet-1"])
    assert config["head_setup_commands"] == [VALUES[STUDIES]]
    LaunchFile("cluster.yaml").unfill()
    assert set(LaunchFile("cluster.yaml").unfilled) == VALUES.keys() - {"ImageId"}


@pytest.fixture
def stubs(monkeypatch):
    """Clients that check each call against AWS's own description of it, and send none."""
    session = boto3.Session("test", "test", region_name="us-west-2")
    made = {name: Stubber(session.client(name)) for name in ("ec2", "iam", "service-quotas")}
    for each in made.values():
        each.activate()
    monkeypatch.setattr(session, "client", lambda name: made[name].client)
    monkeypatch.setattr(boto3, "Session", lambda **_: session)
    return made


def offer(stubs, zones, quota=None, code=None):
    offers = {"InstanceTypeOfferings": [{"Location": zone} for zone in zones]}
    stubs["ec2"].add_response("describe_instance_type_offerings", offers)
    if zones:
        stubs["ec2"].add_response("describe_instance_types", {"InstanceTypes": [{"VCpuInfo": {"DefaultVCpus": 4}}]})
        asked = {"ServiceCode": "ec2", "QuotaCode": code}
        stubs["service-quotas"].add_response("get_service_quota", {"Quota": {"Value": quota}}, asked)


def test_check_names_a_missing_quota_spot_role_and_zone(stubs):
    Path("cluster.yaml").write_text(AWS.read_text().replace("# InstanceMarketOptions", "InstanceMarketOptions"))
    Path("key").touch()
    LaunchFile("cluster.yaml").fill(VALUES)
    stubs["ec2"].add_response("describe_subnets", {"Subnets": [{"AvailabilityZone": "a"}]})
    offer(stubs, ["a"], 5.0, "L-1216C47A")
    offer(stubs, ["b"], 0.0, "L-3819A6DF")
    stubs["iam"].add_client_error("get_role", "NoSuchEntity")
    done = call_cli("cluster", "check")
    zone, quota, role = done.stdout.splitlines()
    assert done.returncode == 1 and "zone has no g6.xlarge" in zone and "create-service-linked-role" in role
    assert "0 vCPUs of G and VT spot instances" in quota and "request-service-quota-increase" in quota


def test_check_names_unfilled_lines_and_a_type_that_the_region_lacks(stubs):
    shutil.copy(AWS, "cluster.yaml")
    offer(stubs, ["a"], 5.0, "L-1216C47A")
    offer(stubs, [])
    unfilled, lacking = call_cli("cluster", "check").stdout.splitlines()
    assert "cluster setup" in unfilled and "us-west-2 has no g6.xlarge" in lacking


def test_a_refusal_by_aws_and_a_wrong_file_are_explained(stubs):
    assert "There is no cluster.yaml here" in call_cli("cluster", "check").stderr
    Path("cluster.yaml").write_text("- a list")
    assert "no launch file for AWS" in call_cli("cluster", "setup").stderr
    shutil.copy(AWS, "cluster.yaml")
    stubs["ec2"].add_client_error("describe_instance_type_offerings", "UnauthorizedOperation")
    assert "credentials with that permission" in call_cli("cluster", "check").stderr
