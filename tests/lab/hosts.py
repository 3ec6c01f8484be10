"""Hosts in namespaces of their own, inside the sealed namespaces that `make lab` enters."""

import itertools
import os
import socket
import subprocess
import sys
from pathlib import Path

from tests.helpers import wait_for

GATEWAY = "10.8.0.1"
LAB, HOME = Path("/run/lab"), Path("/run/home")
KEY = LAB / "key"
# Dummy keys for moto, and nothing that would make a library look for a cloud.
ENVIRONMENT = {
    "AWS_ACCESS_KEY_ID": "lab",
    "AWS_SECRET_ACCESS_KEY": "lab",
    "AWS_DEFAULT_REGION": "us-west-2",
    "AWS_ENDPOINT_URL": f"http://{GATEWAY}:5000",
    "AWS_EC2_METADATA_DISABLED": "true",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
}


def shell(script):
    subprocess.run(["sh", "-ec", script], check=True)


def build_lab():
    """A bridge with no way out, and private files for everything that a host would share."""
    sealed = os.getpid() < 10 and not Path("/proc/net/route").read_text().splitlines()[1:]
    assert sealed, "run this through `make lab`, which gives it a network and processes of its own"
    assert not Path(sys.prefix).is_relative_to("/tmp"), "the lab hides /tmp, so keep the checkout elsewhere"
    shell(f"""
        mount -t tmpfs lab /run; mount -t tmpfs lab /tmp; mkdir -p {LAB} {HOME} /run/sshd
        ip link set lo up; ip link add lab type bridge; ip addr add {GATEWAY}/16 dev lab; ip link set lab up
        # Ray finds its own address by asking for the route to this one, which then ends here.
        ip addr add 8.8.8.8/32 dev lo
        printf 'root:x:0:0::{HOME}:/bin/bash\\nsshd:x:100:65534::/run/sshd:/bin/false\\n' > {LAB}/passwd
        echo 'root:*:1::::::' > {LAB}/shadow
        echo "127.0.0.1 localhost $(hostname)" > {LAB}/hosts; : > {LAB}/resolv.conf
        for file in passwd shadow hosts resolv.conf; do mount --bind {LAB}/$file /etc/$file; done
        ssh-keygen -q -t ed25519 -N '' -f {KEY}; ssh-keygen -q -t ed25519 -N '' -f {LAB}/host_key
    """)
    options = f"HostKey {LAB}/host_key", f"AuthorizedKeysFile {KEY}.pub", "UsePAM no", "StrictModes no", "PidFile none"
    (LAB / "sshd_config").write_text("\n".join(options) + "\n")
    (LAB / "bashrc").write_text("".join(f"export {name}={value}\n" for name, value in ENVIRONMENT.items()))
    os.environ.update(ENVIRONMENT, HOME=str(HOME))
    del os.environ["RAY_ADDRESS"]


class Host:
    """A machine with its own addresses, processes, home and /tmp. `ray stop` on it sees nothing else."""

    numbers = itertools.count(1)

    def __init__(self, *addresses):
        self.name = name = f"host{next(self.numbers)}"
        shell(f"""
            ip netns add {name}; ip link add {name} type veth peer name eth0 netns {name}
            ip link set {name} master lab up
            for address in {" ".join(addresses)}; do ip -n {name} addr add $address/16 dev eth0; done
            ip -n {name} link set lo up; ip -n {name} link set eth0 up; ip -n {name} route add default via {GATEWAY}
        """)
        boot = f"""
            mount -t tmpfs host /tmp; mount -t tmpfs host {HOME}; mount -t tmpfs host /dev/shm
            cp {LAB}/bashrc {HOME}/.bashrc
            exec /usr/sbin/sshd -D -f {LAB}/sshd_config
        """
        apart = ["unshare", "--pid", "--uts", "--mount-proc", "--fork", "--kill-child"]
        self._process = subprocess.Popen(["ip", "netns", "exec", name, *apart, "sh", "-ec", boot])
        wait_for(lambda: answers(addresses[0], 22))

    def kill(self):
        """As if its power were cut."""
        if self._process.poll() is None:
            self._process.kill()
            self._process.wait()
            shell(f"ip link del {self.name}; ip netns del {self.name}")


def answers(address, port):
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex((address, port)) == 0
