"""moto's EC2 and S3, with a lab host behind each instance that runs."""

import contextlib
import itertools
import logging
import threading
from unittest import mock

import boto3
from moto.server import ThreadedMotoServer

from tests.lab.hosts import GATEWAY, KEY, Host

BUCKET = "lab-bucket"


class Cloud:
    def __init__(self):
        self.ec2, self.s3, self.hosts = boto3.client("ec2"), boto3.client("s3"), {}

    def account(self):
        """What docs/cluster.md has a user make, as values for the examples that cluster.yaml marks."""
        vpc = self.ec2.create_vpc(CidrBlock="10.8.0.0/16")["Vpc"]["VpcId"]
        subnet = self.ec2.create_subnet(VpcId=vpc, CidrBlock="10.8.0.0/24")["Subnet"]["SubnetId"]
        self.ec2.modify_subnet_attribute(SubnetId=subnet, MapPublicIpOnLaunch={"Value": True})
        self.ec2.create_key_pair(KeyName="tune-ssl")
        boto3.client("iam").create_instance_profile(InstanceProfileName="tune-ssl-head")
        self.s3.create_bucket(Bucket=BUCKET, CreateBucketConfiguration={"LocationConstraint": "us-west-2"})
        group = self.ec2.create_security_group(GroupName="lab", Description="lab", VpcId=vpc)["GroupId"]
        return {
            "~/.ssh/tune-ssl.pem": KEY,
            "ami-0123456789abcdef0": self.ec2.describe_images()["Images"][0]["ImageId"],
            "subnet-0123456789abcdef0": subnet,
            "sg-0123456789abcdef0": group,
            "my-bucket": BUCKET,
        }

    def instances(self):
        running = self.ec2.describe_instances(Filters=[{"Name": "instance-state-name", "Values": ["running"]}])
        return {each["InstanceId"]: each for group in running["Reservations"] for each in group["Instances"]}

    def of_type(self, instance_type):
        return [name for name, each in self.instances().items() if each["InstanceType"] == instance_type]

    def stages(self):
        listed = self.s3.list_objects_v2(Bucket=BUCKET).get("Contents", [])
        return {each["Key"]: each["LastModified"] for each in listed if each["Key"].endswith(".stage")}

    def power(self, stopped):
        while not stopped.wait(0.5):
            running = self.instances()
            for name in running.keys() - self.hosts.keys():
                self.hosts[name] = Host(running[name]["PrivateIpAddress"], running[name]["PublicIpAddress"])
            for name in self.hosts.keys() - running.keys():
                self.hosts.pop(name).kill()


@contextlib.contextmanager
def cloud():
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    # moto would invent public addresses. These are on the lab's bridge.
    addresses = (f"10.8.1.{number}" for number in itertools.count(1))
    with mock.patch("moto.ec2.models.elastic_network_interfaces.random_public_ip", lambda: next(addresses)):
        server, stopped = ThreadedMotoServer(GATEWAY, 5000, verbose=False), threading.Event()
        server.start()
        aws = Cloud()
        (powering := threading.Thread(target=aws.power, args=(stopped,), daemon=True)).start()
        try:
            yield aws
        finally:
            stopped.set()
            powering.join()
            for host in aws.hosts.values():
                host.kill()
            server.stop()
