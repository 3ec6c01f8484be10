"""What `ray up cluster.yaml` needs in an AWS account."""
