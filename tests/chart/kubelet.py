"""Runs a rendered pod as a local process, with its own command, variables and files."""

import json
import math
import os
import re
import signal
import subprocess
import urllib.request
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from random import SystemRandom

from tests.kafka.harness.site import SDGAD, wait_until

_UNITS = {"": 1, "m": 0.001, "Mi": 2**20, "Gi": 2**30}


def _amount(quantity):
    number, unit = re.fullmatch(r"([\d.]+)(\D*)", str(quantity)).groups()
    return float(number) * _UNITS[unit]


def _expanded(text):
    """As a kubelet reads it, where every $(NAME) is defined."""
    return re.sub(r"\$\$|\$\(\w+\)", lambda found: "$" if found[0] == "$$" else "expanded", text)


class Pod:
    """Its mounts are folders under `root`, and its network is a loopback address of its own."""

    def __init__(self, name, template, root, secrets):
        self.name, self.root, self._secrets = name, root / name, secrets
        self.address = "127.{}.{}.{}".format(*SystemRandom().sample(range(1, 255), 3))
        self.process = None
        self.load(template)

    def load(self, template):
        self._spec = template["spec"]
        (self._container,) = self._spec["containers"]
        volumes = {volume["name"]: volume for volume in self._spec["volumes"]}
        self._mounts = [mount["mountPath"] for mount in self._container["volumeMounts"]]
        for mount in self._container["volumeMounts"]:
            folder = Path(self._inside(mount["mountPath"]))
            folder.mkdir(parents=True, exist_ok=True)
            for source in volumes.get(mount["name"], {}).get("projected", {}).get("sources", ()):
                for item in source["secret"]["items"]:
                    text = self._secrets[source["secret"]["name"]][item["key"]]
                    (folder / item["path"]).write_text(text)

    @property
    def environment(self):
        names = [variable["name"] for variable in self._container["env"]]
        assert len(set(names)) == len(names)
        found = {variable["name"]: self._value(variable) for variable in self._container["env"]}
        if found.get("SDGAD_HTTP_HOST") == "0.0.0.0":
            found["SDGAD_HTTP_HOST"] = self.address
        found.pop("NUMBA_CACHE_DIR", None)  # or each pod would compile for itself
        return found

    def start(self):
        command = [*self._container["command"], *self._container["args"]]
        path = {"PATH": f"{SDGAD.parent}{os.pathsep}{os.defpath}"}
        with (self.root / "log").open("a") as log:
            self.process = subprocess.Popen(
                command, env=path | self.environment, stdout=log, stderr=log, cwd=self.root
            )
        return self

    def complete(self):
        assert self.start().process.wait(300) == 0, self.log
        return self.log

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(self._spec["terminationGracePeriodSeconds"])

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    @property
    def log(self):
        return (self.root / "log").read_text()

    def get(self, path, port="http"):
        """The body, if the answer is a success."""
        assert self.process.poll() is None, self.log
        number = self._port(port)
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(f"http://{self.address}:{number}{path}", timeout=30) as response:
                return response.read().decode()
        except OSError:
            return None

    def post(self, path, port, record, **headers):
        """The status and the JSON."""
        with closing(HTTPConnection(self.address, self._port(port), timeout=60)) as connection:
            connection.request("POST", path, json.dumps(record), headers)
            response = connection.getresponse()
            return response.status, json.load(response)

    def wait_until_ready(self):
        for probe in "startupProbe", "readinessProbe":
            request = self._container[probe]["httpGet"]
            wait_until(lambda r=request: self.get(**r), f"the {probe} of {self.name}")
        assert self.get(**self._container["livenessProbe"]["httpGet"])

    def _port(self, name):
        (number,) = (p["containerPort"] for p in self._container["ports"] if p["name"] == name)
        return number

    def _inside(self, text):
        mounted = any(text == path or text.startswith(f"{path}/") for path in self._mounts)
        return f"{self.root}{text}" if mounted else text

    def _value(self, variable):
        match variable:
            case {"value": str(text)}:
                return self._inside(_expanded(text))
            case {"valueFrom": {"secretKeyRef": {"name": name, "key": key}}}:
                return self._secrets[name][key]
            case {"valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}:
                return self.name
            case {"valueFrom": {"resourceFieldRef": {"resource": resource, "divisor": divisor}}}:
                bound, kind = resource.split(".")
                amount = _amount(self._container["resources"][bound][kind])
                return str(math.ceil(amount / _amount(divisor)))
        raise AssertionError(f"a kubelet would not take {variable}")
