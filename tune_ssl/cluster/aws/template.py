"""The CloudFormation template of a cluster's bucket, key, security group and role."""

from typing import Any

DESCRIPTION = "What a tune-ssl cluster needs. `tune-ssl cluster teardown` removes it."


def template(name: str, bucket: str, makes_bucket: bool, public_key: str, vpc: str, ssh_from: str) -> dict[str, Any]:
    group, ssh = {"Fn::GetAtt": ["Group", "GroupId"]}, {"IpProtocol": "tcp", "FromPort": 22, "ToPort": 22}
    trust = _allowing({"Action": "sts:AssumeRole", "Principal": {"Service": "ec2.amazonaws.com"}})
    resources = {
        "Key": _resource("EC2::KeyPair", KeyName=name, PublicKeyMaterial=public_key),
        "Group": _resource(
            "EC2::SecurityGroup", GroupDescription=name, VpcId=vpc, SecurityGroupIngress=[ssh | {"CidrIp": ssh_from}]
        ),
        "Members": _resource("EC2::SecurityGroupIngress", GroupId=group, IpProtocol="-1", SourceSecurityGroupId=group),
        "Role": _resource(
            "IAM::Role",
            AssumeRolePolicyDocument=trust,
            Policies=[{"PolicyName": "head", "PolicyDocument": head_policy(name, bucket)}],
        ),
        "Profile": _resource("IAM::InstanceProfile", Roles=[{"Ref": "Role"}]),
    }
    if makes_bucket:
        blocks = "BlockPublicAcls", "BlockPublicPolicy", "IgnorePublicAcls", "RestrictPublicBuckets"
        made = _resource("S3::Bucket", BucketName=bucket, PublicAccessBlockConfiguration=dict.fromkeys(blocks, True))
        resources["Bucket"] = made | {"DeletionPolicy": "Retain", "UpdateReplacePolicy": "Retain"}
    outputs = {"Group": {"Value": group}, "Profile": {"Value": {"Ref": "Profile"}}}
    return {"Description": DESCRIPTION, "Resources": resources, "Outputs": outputs}


def head_policy(name: str, bucket: str) -> dict[str, Any]:
    """The head starts and stops this cluster's workers, and uses one folder of the bucket."""
    objects = ["s3:GetObject", "s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload"]
    at_launch, ours = {"ec2:CreateAction": "RunInstances"}, {"ec2:ResourceTag/ray-cluster-name": name}
    return _allowing(
        {"Action": ["ec2:Describe*", "ec2:RunInstances"], "Resource": "*"},
        {"Action": "ec2:CreateTags", "Resource": "*", "Condition": {"StringEquals": at_launch}},
        {"Action": ["ec2:CreateTags", "ec2:TerminateInstances"], "Resource": "*", "Condition": {"StringEquals": ours}},
        {"Action": "s3:ListBucket", "Resource": f"arn:aws:s3:::{bucket}"},
        {"Action": objects, "Resource": f"arn:aws:s3:::{bucket}/studies/*"},
    )


def _resource(kind: str, **properties: Any) -> dict[str, Any]:
    return {"Type": f"AWS::{kind}", "Properties": properties}


def _allowing(*statements: dict[str, Any]) -> dict[str, Any]:
    return {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", **each} for each in statements]}
