# A study service on AWS: a small head, and GPU workers that come and go with the work. docs/cluster.md is the guide.
# `tune-ssl cluster setup` fills in each !CHANGE_ME line, but for those that you have given a value without the mark.
# While one is left, `ray up` stops before it starts. Run both from this folder.
cluster_name: tune-ssl
auth_mode: token
max_workers: 4
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false  # `ray down` terminates the instances; a stopped one would go on costing.

auth:
  ssh_user: ubuntu
  # Ray copies this key to the head, so make one for the cluster alone.
  ssh_private_key: !CHANGE_ME ~/.ssh/tune-ssl.pem

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # It runs no trials.
    node_config:
      <<: &every_node
        KeyName: !CHANGE_ME tune-ssl
        # Ubuntu 24.04 with NVIDIA's driver 580 or later, which the pinned torch needs.
        ImageId: !CHANGE_ME ami-0123456789abcdef0
        SubnetIds: !CHANGE_ME [subnet-0123456789abcdef0]
        # All traffic between its members, and SSH from your address. Ray's would open SSH to the world.
        SecurityGroupIds: !CHANGE_ME [sg-0123456789abcdef0]
        MetadataOptions: {HttpTokens: required}
        BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 150, VolumeType: gp3}}]
      InstanceType: m5.xlarge
      # Ray's own role would have full access to EC2 and S3. Workers get none.
      IamInstanceProfile: !CHANGE_ME {Name: tune-ssl-head}
  gpu:
    min_workers: 0
    max_workers: 4
    resources: {}  # Taken from the instance type.
    node_config:
      <<: *every_node
      InstanceType: g6.xlarge
      # Spot workers are cheaper, and losing one costs its stages minutes:
      # InstanceMarketOptions: {MarketType: spot}

# Only what is installed, since Ray reads every file under these at each start.
file_mounts:
  ~/tune-ssl/tune_ssl: tune_ssl
  ~/tune-ssl/search_spaces: search_spaces
  ~/tune-ssl/pyproject.toml: pyproject.toml
  ~/tune-ssl/constraints.txt: constraints.txt
  ~/tune-ssl/README.md: README.md
rsync_exclude: [__pycache__]

setup_commands:
  # Updates at first boot hold apt's locks, and `apt-get update` doesn't wait for its own.
  - >-
    test -x ~/venv/bin/pip || (for try in $(seq 60); do sudo apt-get update && break; sleep 10; done;
    sudo apt-get -o DPkg::Lock::Timeout=600 install -y python3-venv && python3 -m venv ~/venv)
  - cd ~/tune-ssl && ~/venv/bin/pip install --constraint constraints.txt '.[cluster]'
  # Ray posts a record to its makers even with usage reports off, so that goes to a closed local port.
  # The memory settings are those that a private Ray gives its workers.
  - >-
    echo 'export PATH=~/venv/bin:$PATH RAY_AUTH_MODE=token
    RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/
    MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=8589934592 MALLOC_ARENA_MAX=1
    GLIBC_TUNABLES=glibc.malloc.hugetlb=1:glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0
    ONEDNN_PRIMITIVE_CACHE_CAPACITY=256 LRU_CACHE_CAPACITY=16' > ~/.tune-ssl
  - grep -qxF '. ~/.tune-ssl' ~/.bashrc || echo '. ~/.tune-ssl' >> ~/.bashrc

head_setup_commands:
  # Studies and the stage cache live in your bucket, and outlive the cluster.
  - !CHANGE_ME echo 'export TUNE_SSL_STUDIES=s3://my-bucket/studies' >> ~/.tune-ssl

head_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379
