import pytest

from tests.support.listings import records, reports, states
from tests.support.slurm import cluster

pytestmark = pytest.mark.soak


def test_collect_follows_a_real_slurm(cli, tmp_path_factory, monkeypatch):
    # A short folder, since the daemons keep sockets in it.
    with cluster(tmp_path_factory.mktemp("s")) as slurm:
        monkeypatch.setenv("SLURM_CONF", slurm.environment["SLURM_CONF"])
        monkeypatch.setenv("SLURM_TIME_FORMAT", "relative")
        cli.ok("collect", "slurm", "--once")
        assert states(cli) == {"n1": "RUNNING", "n2": "RUNNING"}
        assert cli.json("queue", "secret")["num_nodes"] == 1

        slurm.run("sbatch", "-N2", "-n3", "--wrap", "sleep 60")
        slurm.wait_for("R", "squeue", "-ho", "%t")
        slurm.run("scontrol", "update", "NodeName=n1", "State=DRAIN", "Reason=fan, ticket=7")
        cli.ok("collect", "slurm", "--once")
        n1, n2 = reports(cli).values()
        assert (n1["node_state"], n1["cores"]["draining"]) == ("DECOMMISSIONING", "0-1")
        assert (n1["reason"], n1["actor"]) == ("fan, ticket=7", "root")
        assert (n2["cores"]["busy"], n2["allocations"][0]["job"]) == ("0", "1")

        slurm.run("scancel", "1")
        slurm.wait_for("", "squeue", "-ho", "%t")
        slurm.run("scontrol", "update", "NodeName=n2", "State=DOWN", "Reason=PSU")
        cli.ok("collect", "slurm", "--once")
        assert states(cli) == {"n1": "DECOMMISSIONED", "n2": "LOST"}

        before = records(cli)
        slurm.controller.kill()
        assert cli("collect", "slurm", "--once", "--timeout", "2").status == 1
        assert records(cli) == before
