"""A real Dask scheduler and workers on loopback, each worker with its own folder and cache."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress

from tests.project import wait_until

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    def __init__(self, folder, **environment):
        self.folder, self.environment, self.processes = folder, os.environ | environment, {}
        contact = folder / "scheduler.json"
        self._start("scheduler", "scheduler", "--port", "0", "--scheduler-file", contact)
        wait_until(lambda: contact.exists() and contact.read_text().rstrip().endswith("}"))
        self.address = json.loads(contact.read_text())["address"]

    @property
    def flags(self):
        return ["--scheduler", self.address, "--remote-cache", self.folder / "remote"]

    def add_worker(self, name, **environment):
        environment["ENGINE_CACHE_DIR"] = str(self.folder / name / "cache")
        self._start(name, "worker", self.address, "--nthreads", "1", "--no-nanny", **environment)
        wait_until(lambda: "Registered to" in (self.folder / name / "log").read_text())

    def steps_run_by(self, name):
        return len(list((self.folder / name).glob("cache/v1/logs/*")))

    def _start(self, name, *arguments, **environment):
        (self.folder / name).mkdir(parents=True)
        command = [sys.executable, "-P", "-m", "dask", *arguments, *LOOPBACK]
        with (self.folder / name / "log").open("w") as log:
            self.processes[name] = subprocess.Popen(
                command,
                cwd=self.folder / name,
                env=self.environment | environment,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes.values():
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
