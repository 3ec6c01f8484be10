"""moto's EC2 and S3, with a lab host behind each instance that runs."""

import contextlib
import itertools
import logging
import threading
from unittest import mock

import boto3
from moto.core import DEFAULT_ACCOUNT_ID as ACCOUNT
from moto.ec2.models import ec2_backends
from moto.server import ThreadedMotoServer

from tests.lab.hosts import GATEWAY, Host
from tune_ssl.cluster.aws.account import IMAGE

BUCKET = f"tune-ssl-{ACCOUNT}-us-west-2"


class Cloud:
    def __init__(self):
        self.ec2, self.s3, self.hosts = boto3.client("ec2"), boto3.client("s3"), {}

    def new_account(self):
        """A subnet in the lab's addresses as the only public one, and Amazon's image."""
        for each in self.ec2.describe_subnets()["Subnets"]:
            self.ec2.delete_subnet(SubnetId=each["SubnetId"])
        vpc = self.ec2.create_vpc(CidrBlock="10.8.0.0/16")["Vpc"]["VpcId"]
        made = self.ec2.create_subnet(VpcId=vpc, CidrBlock="10.8.0.0/24", AvailabilityZone="us-west-2b")
        self.ec2.modify_subnet_attribute(SubnetId=made["Subnet"]["SubnetId"], MapPublicIpOnLaunch={"Value": True})
        image = next(each for each in ec2_backends[ACCOUNT]["us-west-2"].amis.values() if each.owner_alias == "amazon")
        image.name, image.architecture = IMAGE.replace("*", " 20261201"), "x86_64"

    def stack_key(self):
        """What EC2 would put on each instance."""
        stack = boto3.client("cloudformation").get_template(StackName="tune-ssl")["TemplateBody"]
        return stack["Resources"]["Key"]["Properties"]["PublicKeyMaterial"]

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
