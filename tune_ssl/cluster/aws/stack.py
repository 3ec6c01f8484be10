"""Making and removing a cluster's CloudFormation stack."""

import ipaddress
import json
import subprocess
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tune_ssl.cluster.aws.account import latest_image, public_subnet
from tune_ssl.cluster.aws.launch_file import STUDIES, LaunchFile
from tune_ssl.cluster.aws.template import DESCRIPTION, template
from tune_ssl.errors import InputError
from tune_ssl.paths import STUDIES_VARIABLE

ADDRESS_SERVICE = "https://checkip.amazonaws.com"
USABLE = "CREATE_COMPLETE", "UPDATE_COMPLETE", "UPDATE_ROLLBACK_COMPLETE"
Agreement = Callable[[str], None]
"""Shown what is about to happen. It raises where the user doesn't want that."""


class Stack:
    def __init__(self, file: LaunchFile, session: Any):
        self._file, self._session = file, session
        self._formation, self._ec2 = session.client("cloudformation"), session.client("ec2")
        self._account = session.client("sts").get_caller_identity()["Account"]
        self._name = file.name.replace("_", "-")
        self.bucket = f"{self._name.lower()}-{self._account}-{file.region}"
        self._key = f"~/.ssh/{file.name}-{file.region}"
        self._where = f"the stack {self._name}, in {file.region} of account {self._account}"

    def set_up(self, ssh_from: str | None, agree: Agreement) -> bool:
        """Make or update it, fill in the launch file, and say whether either changed."""
        file, found, key = self._file, self._described(), Path(self._key).expanduser()
        if found and found["StackStatus"] not in USABLE:
            raise InputError(f"The state of {self._where} is {found['StackStatus']}. Wait, or run `cluster teardown`.")
        if not found:
            file.forget()
        if given := file.value("SubnetIds"):
            subnet = self._ec2.describe_subnets(SubnetIds=given[:1])["Subnets"][0]
        else:
            subnet = public_subnet(self._ec2, file.instance_types)
        image, network = file.value("ImageId") or latest_image(self._ec2), _network(ssh_from)
        held = self._template() if found else {"Resources": {}}
        if found and not key.exists():
            raise InputError(f"The key of {self._where} is not at {key}. Copy it there, or run `cluster teardown`.")
        makes_bucket = "Bucket" in held["Resources"] or not self._has_bucket()

        def wanted() -> dict[str, Any]:
            return template(file.name, self.bucket, makes_bucket, _public_key(key), subnet["VpcId"], network)

        if has_changed := not found or wanted() != held:
            agree(
                f"This {'updates' if found else 'makes'} {self._where}:\n"
                f"- the private bucket {self.bucket}, for the studies{' (it exists)' * (not makes_bucket)}\n"
                f"- a key for this cluster alone, at {self._key}\n"
                f"- a security group in {subnet['VpcId']}, open to its members and for SSH from {network}\n"
                "- a role for the head, to start and stop workers and use that bucket\n"
                f"It fills in {file.path}, with the image {image} and {subnet['SubnetId']}. It starts no instance."
            )
            self._deploy("update" if found else "create", TemplateBody=json.dumps(wanted()))
        outputs = {each["OutputKey"]: each["OutputValue"] for each in self._described()["Outputs"]}
        values = {
            "ssh_private_key": self._key,
            "KeyName": file.name,
            "ImageId": image,
            "SubnetIds": [subnet["SubnetId"]],
            "SecurityGroupIds": [outputs["Group"]],
            "IamInstanceProfile": {"Name": outputs["Profile"]},
            STUDIES: f"echo 'export {STUDIES_VARIABLE}=s3://{self.bucket}/studies' >> ~/.tune-ssl",
        }
        return file.fill(values) or has_changed

    def tear_down(self, agree: Agreement) -> bool:
        """Say whether there was anything to remove. The bucket stays."""
        if not self._described():
            return False
        tagged = {"Name": "tag:ray-cluster-name", "Values": [self._file.name]}
        alive = {"Name": "instance-state-name", "Values": ["pending", "running", "stopping", "stopped"]}
        if self._ec2.describe_instances(Filters=[tagged, alive])["Reservations"]:
            raise InputError(f"The cluster still has instances. First run: ray down {self._file.path}")
        agree(f"This removes {self._where}, and its key at {self._key}. The bucket {self.bucket} stays.")
        registered = self._template()["Resources"]["Key"]["Properties"]["PublicKeyMaterial"]
        is_ours = (key := Path(self._key).expanduser()).exists() and _public_key(key) == registered
        self._deploy("delete")
        if is_ours:
            key.unlink()
            Path(f"{key}.pub").unlink(missing_ok=True)
        self._file.unfill()
        return True

    def _described(self) -> Any:
        try:
            (found,) = self._formation.describe_stacks(StackName=self._name)["Stacks"]
        except self._formation.exceptions.ClientError as error:
            if "does not exist" in str(error):
                return None
            raise
        if found.get("Description") != DESCRIPTION:
            raise InputError(f"tune-ssl did not make {self._where}. Choose another cluster_name.")
        return found

    def _template(self) -> Any:
        body = self._formation.get_template(StackName=self._name)["TemplateBody"]
        return json.loads(json.dumps(body))  # boto3 gives ordered dictionaries, whose order would count.

    def _has_bucket(self) -> bool:
        """An earlier teardown leaves it. One of another account is refused."""
        s3 = self._session.client("s3")
        try:
            s3.head_bucket(Bucket=self.bucket, ExpectedBucketOwner=self._account)
        except s3.exceptions.ClientError as error:
            if error.response["Error"]["Code"] != "404":
                raise
            return False
        return True

    def _deploy(self, verb: str, **options: Any) -> None:
        from botocore.exceptions import WaiterError

        name, options = self._name, options and options | {"Capabilities": ["CAPABILITY_IAM"]}
        getattr(self._formation, f"{verb}_stack")(StackName=name, **options)
        try:
            waiter = self._formation.get_waiter(f"stack_{verb}_complete")
            waiter.wait(StackName=name, WaiterConfig={"Delay": 5, "MaxAttempts": 360})
        except WaiterError as error:
            events = self._formation.describe_stack_events(StackName=name)["StackEvents"]
            causes = [each.get("ResourceStatusReason") for each in events if each["ResourceStatus"].endswith("FAILED")]
            raise InputError(
                f"AWS could not {verb} {self._where}: {(causes or [error])[-1]} Mend that, run `cluster teardown`, "
                "and try again."
            ) from error


def _network(given: str | None) -> str:
    """By default this machine's public address."""
    try:
        if not given:
            with urllib.request.urlopen(ADDRESS_SERVICE, timeout=10) as answer:
                given = answer.read(100).decode().strip()
        return str(ipaddress.IPv4Network(given, strict=False))
    except (OSError, ValueError) as error:
        raise InputError(f"No address to allow SSH from: {error}. Give one, as --ssh-from 203.0.113.7.") from error


def _public_key(private: Path) -> str:
    """The pair is made if it is missing."""
    if not private.exists():
        private.parent.mkdir(0o700, exist_ok=True)
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "tune-ssl", "-f", private], check=True)
    derived = subprocess.run(["ssh-keygen", "-y", "-P", "", "-f", private], capture_output=True, text=True)
    if derived.returncode:
        raise InputError(f"{private} is no private key that only you can read. Run `chmod 600` on it, or remove it.")
    return derived.stdout.strip()
