"""Debian's real Slurm on this machine: munged, slurmctld and a slurmd for each node."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager

from tests.support.needs import missing

CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={port}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket={folder}/munge.socket
SlurmUser=root
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd-%n.pid
SlurmdParameters=config_overrides
ProctrackType=proctrack/pgid
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=512
PartitionName=batch Nodes=ALL Default=YES
PartitionName=secret Nodes=n1 Hidden=YES
"""
NODE = (
    "NodeName={name} NodeHostname={host} NodeAddr=127.0.0.1 Port={port} Sockets=1 "
    "CoresPerSocket=4 RealMemory=4000 Features=ssd\n"
)


class Slurm:
    def __init__(self, folder):
        self.folder = folder
        self.environment = os.environ | {"SLURM_CONF": str(folder / "slurm.conf")}

    def run(self, *command):
        done = subprocess.run(
            command, env=self.environment, cwd=self.folder, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def wait_for(self, text, *command):
        deadline = time.monotonic() + 60
        while (said := self.run(*command).strip()) != text:
            assert time.monotonic() < deadline, said
            time.sleep(0.2)


@contextmanager
def cluster(folder, nodes=("n1", "n2")):
    if os.geteuid() or not all(map(shutil.which, ("munged", "slurmctld", "slurmd", "scontrol"))):
        missing("a real Slurm needs root, and Debian's slurmctld, slurmd, slurm-client and munge")
    slurm, host = Slurm(folder), socket.gethostname().partition(".")[0]
    text = CONFIGURATION.format(host=host, port=_free_port(), folder=folder)
    text += "".join(NODE.format(name=name, host=host, port=_free_port()) for name in nodes)
    (folder / "slurm.conf").write_text(text)
    (folder / "munge.key").write_bytes(os.urandom(128))
    files = ("socket", "key-file", "pid-file", "seed-file", "log-file")
    munge = [f"--{name}={folder}/munge.{name.partition('-')[0]}" for name in files]
    with ExitStack() as daemons:
        daemons.enter_context(_daemon(slurm, "munged", "--foreground", "--force", *munge))
        while not (folder / "munge.socket").exists():
            time.sleep(0.05)
        slurm.controller = daemons.enter_context(_daemon(slurm, "slurmctld", "-D", "-i"))
        for name in nodes:
            daemons.enter_context(_daemon(slurm, "slurmd", "-D", "-N", name))
        slurm.wait_for(f"{len(nodes)} idle", "sinfo", "-h", "-p", "batch", "-o", "%D %T")
        yield slurm


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def _daemon(slurm, *command):
    with (
        (slurm.folder / "daemons.log").open("a") as log,
        subprocess.Popen(command, env=slurm.environment, stdout=log, stderr=log) as process,
    ):
        try:
            yield process
        finally:
            process.kill()
