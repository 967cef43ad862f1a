"""What can be checked of WSL and macOS on a plain Linux machine."""

import json
import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it stands in for other systems on Linux")

# WSL 2 starts every process under a filter whose listener it holds. This does the same, with one that allows all.
UNDER_A_LISTENER = """
import struct, subprocess, sys
from skillcue.sandbox.backends.seccomp_notify import install_filter
listener = install_filter(struct.pack("HBBI", 0x06, 0, 0, 0x7FFF0000))
sys.exit(subprocess.run([sys.executable, "-m", "skillcue", "exec", "demo", "--json", "--", "echo ran"]).returncode)
"""


def run_under_a_listener(**variables):
    done = subprocess.run([sys.executable, "-c", UNDER_A_LISTENER], capture_output=True, env=os.environ | variables)
    return done.returncode, json.loads(done.stdout)


@pytest.mark.parametrize("each_backend", ["bubblewrap"], indirect=True)
def test_where_the_seccomp_listener_is_taken_bubblewrap_is_used(each_backend, skill):
    skill()
    assert run_under_a_listener()[1]["stdout"] == "ran\n"


@pytest.mark.parametrize("each_backend", ["nono"], indirect=True)
def test_where_the_listener_is_taken_and_bubblewrap_is_missing_the_error_says_so(each_backend, skill, tmp_path):
    skill()
    (tmp_path / "sh").symlink_to(shutil.which("sh"))
    status, printed = run_under_a_listener(PATH=str(tmp_path))
    assert status == 3
    assert all(words in printed["error"] for words in ("nothing was run", "WSL 2", "apt install bubblewrap"))


def test_on_macos_a_granted_host_opens_only_connections_to_the_proxy(monkeypatch):
    from skillcue.sandbox.backends import Job, nono

    real, rules, applied = pytest.importorskip("nono_py").CapabilitySet(), [], []

    def platform_rule(rule):
        real.platform_rule(rule)  # nono checks its syntax on any system.
        rules.append(rule)

    # nono's own ways to open a port are left out: on macOS each of them also allows listening.
    access = SimpleNamespace(platform_rule=platform_rule, block_network=real.block_network)
    monkeypatch.setattr("nono_py.apply", applied.append)
    nono._apply_seatbelt(access, nono.SupervisorRequest(Job((), "/", (), {}, 1), True, 4321, "/"))
    assert (applied, real.is_network_blocked) == ([access], True)
    assert [rule for rule in rules if "network" in rule] == ['(allow network-outbound (remote tcp "localhost:4321"))']
