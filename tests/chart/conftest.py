import os
import subprocess

import pytest

from tests.checkout import ROOT


@pytest.fixture(scope="session", autouse=True)
def tools(tmp_path_factory):
    """On PATH, and with no way to reach a cluster that the user has configured."""
    fetch = [ROOT / "scripts" / "chart" / "tools"]
    folder = subprocess.run(fetch, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()
    home = tmp_path_factory.mktemp("helm")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("HELM_", "KUBE"))]:
            patch.delenv(name)
        patch.setenv("PATH", folder, prepend=os.pathsep)
        for name in "KUBECONFIG", "KUBECACHEDIR", "HELM_CACHE_HOME", "HELM_CONFIG_HOME":
            patch.setenv(name, str(home / name.lower()))
        yield
