# A study service on your own machines. Each needs SSH, rsync, and Python 3.11 or 3.12 with venv.
# One with a GPU needs NVIDIA's driver 580 or later, for the pinned torch.
# Give each !CHANGE_ME line your own value, and delete the mark. Then, from the checkout: ray up docs/own-machines.yaml
# Ray's ports listen on every interface, behind its token. Keep these machines on a network that you trust.
cluster_name: tune-ssl-lab
auth_mode: token

provider:
  type: local
  head_ip: !CHANGE_ME 192.0.2.10
  worker_ips: !CHANGE_ME [192.0.2.11, 192.0.2.12]

auth:
  ssh_user: !CHANGE_ME me
  # Ray copies this key to the head, so make one for the cluster alone.
  ssh_private_key: !CHANGE_ME ~/.ssh/tune-ssl

# Only what is installed, since Ray reads every file under these at each start.
file_mounts:
  ~/tune-ssl/tune_ssl: tune_ssl
  ~/tune-ssl/search_spaces: search_spaces
  ~/tune-ssl/pyproject.toml: pyproject.toml
  ~/tune-ssl/constraints.txt: constraints.txt
  ~/tune-ssl/README.md: README.md
rsync_exclude: [__pycache__]

setup_commands:
  - test -x ~/venv/bin/pip || python3 -m venv ~/venv
  - cd ~/tune-ssl && ~/venv/bin/pip install --constraint constraints.txt '.[cluster]'
  - >-
    echo 'export PATH=~/venv/bin:$PATH RAY_AUTH_MODE=token
    RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/
    MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=8589934592 MALLOC_ARENA_MAX=1
    GLIBC_TUNABLES=glibc.malloc.hugetlb=1:glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0
    ONEDNN_PRIMITIVE_CACHE_CAPACITY=256 LRU_CACHE_CAPACITY=16' > ~/.tune-ssl
  - grep -qxF '. ~/.tune-ssl' ~/.bashrc || echo '. ~/.tune-ssl' >> ~/.bashrc

# Studies live in ~/studies on the head, and stay there after `ray down`.
head_start_ray_commands:
  - ray stop
  # Under Ray's newer autoscaler no worker of this provider joins. Drop the two zeros to run trials on the head too.
  - RAY_enable_autoscaler_v2=0 ray start --head --port=6379 --num-cpus=0 --num-gpus=0 --dashboard-host=127.0.0.1 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
