"""What the test needs from the network, which it has none of while it runs."""

from toolbox import BUILD, conda_environment
from toolbox.package import Target, build_packages

PACKAGES = BUILD / "packages"


def program(name):
    kubernetes = ["kubernetes-helm", "kubernetes-server", "kubernetes-client"]
    return conda_environment("cluster", *kubernetes, "etcd", "seaweedfs") / "bin" / name


if __name__ == "__main__":
    program("helm")
    build_packages(Target.native(BUILD), PACKAGES)
