"""Runs datastage with the stand-ins for the CUDA and NCCL libraries."""

from harness import DATASTAGE, finish, standin, start


class Gpus:
    """Stand-in GPUs for a cluster, and the log that each rank keeps of its calls."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        for soname, name in [("libcuda.so.1", "cuda"), ("libcudart.so.12", "cuda"), ("libnccl.so.2", "nccl")]:
            (folder / soname).symlink_to(standin("fake_" + name))
        self.env = {"LD_LIBRARY_PATH": folder, "GPU_STANDIN_DIR": folder, "CUDA_VISIBLE_DEVICES": "0,1,2,3"}

    def command(self, cluster, only="*", **settings):
        """Starts datastage with GPU_STANDIN_ settings: everywhere, or on the nodes that match `only`."""
        special = [f"{'' if name.isupper() else 'GPU_STANDIN_'}{name.upper()}={value}"
                   for name, value in settings.items()]
        script = f'case $DATASTAGE_NODE_NAME in {only}) set -- env {" ".join(special)} "$@";; esac; exec "$@"'
        common = [f"{name}={value}" for name, value in self.env.items()]
        return [*cluster.launcher(), "env", *common, "sh", "-c", script, "sh"]

    def stage(self, cluster, source, *options, backend="nccl", status=0, **settings):
        argv = [*self.command(cluster, **settings), DATASTAGE, f"--backend={backend}", "--timeout=20"]
        return finish(start([*argv, *options, "-rT", source, "copy"]), status)

    def logs(self, node="*"):
        return [path.read_text().splitlines() for path in self.folder.glob(node + ".*.log")]

    def values(self, word, node="*"):
        lines = [line.split() for log in self.logs(node) for line in log]
        return sorted(int(line[1]) for line in lines if line[0] == word)
