"""Programs from conda-forge that tests and benchmarks use. As a script: NAME VERSION prints the program's path."""

import sys

from applier.sandbox.binaries import DEFAULT_VERSION, install


def tool(name, version, package=None):
    folder = install(f"{name}-{version}", [f"{package or name} {version}.*"], lambda text: print(text, file=sys.stderr))
    return folder / name


def kubectl_binary():
    return tool("kubectl", DEFAULT_VERSION, "kubernetes-client")


if __name__ == "__main__":
    print(tool(*sys.argv[1:]))
