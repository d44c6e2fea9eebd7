#include "datastage/cli/manuals.hpp"

#include "datastage/sys/assert.hpp"

namespace datastage {
namespace {

Manual staging_manual() {
  return {
      .description =
          "datastage copies a dataset from shared storage to the local disk of every node of a job. Each "
          "node "
          "reads a different part, the nodes exchange their parts over the network, and each checks what it "
          "receives. So shared storage serves every byte only once, however many nodes there are.\n\n"
          "Start it with srun or mpirun, with one process for each network card (NIC) of a node. Such a "
          "process "
          "is called a rank. Without a launcher, it copies on one node.\n\n"
          "SOURCE and DEST mean what they mean to cp. A file appears under its name only when it is whole. A "
          "second run copies only what is missing or has changed, and takes it from other nodes where it "
          "can.",
      .examples = {{"srun --cpu-bind=none datastage -rT /shared/data /local/data",
                    "Make /local/data a copy of /shared/data on every node."},
                   {"srun --cpu-bind=none datastage -rT --verify /shared/data /local/data",
                    "Compare every node's copy with the source."},
                   {"srun --cpu-bind=none datastage -rT --delete /shared/model-v2 /local/model",
                    "Stage a model, and remove the files that earlier runs put there and it lacks."},
                   {"srun --cpu-bind=none datastage -rT --split /shared/shards /local/shards",
                    "Give each node its own share of a dataset that is larger than a disk."}},
      .files = {
          {"DIR/.NAME.datastage",
           "The lock, the unfinished files and the record of the copy DIR/NAME. Remove it along with the "
           "copy."},
          {"DEST/.datastage-UID",
           "The same, if there are several SOURCEs, DEST is a mount point or its parent is not "
           "writable."}}};
}

Manual compare_manual() {
  return {
      .description =
          "datastage-compare stages one dataset several times in each of several ways, verifies every copy, "
          "and "
          "says how the ways compare: MPI with and without binding to NICs, NCCL, and every node copying for "
          "itself. Run it once, and not under the launcher, because it starts the jobs itself.\n\n"
          "With --draw it runs nothing. It turns reports of datastage into a page that shows what limited "
          "each "
          "run, and the nodes side by side.",
      .examples = {{"datastage-compare --launcher 'srun --cpu-bind=none' --runs 1 --only mpi,per-node \\\n"
                    "    /shared/data /local/scratch",
                    "See what datastage gains over a copy by each node."},
                   {"srun --cpu-bind=none datastage -rT --report run.json /shared/data /local/data\n"
                    "datastage-compare --draw run.json",
                    "Draw one run as run.html."}},
      .files = {{"PREFIX.json, PREFIX.html", "The results. The page needs no other file."},
                {"SCRATCH/datastage-compare.XXXXXX", "The copies on each node. It is removed at the end."}}};
}

Manual sum_manual() {
  return {
      .description =
          "datastage-sum reads the files at or below each SOURCE with many threads, and prints their "
          "checksums in a fixed order, so that diff can compare two trees. It runs on one node and needs no "
          "launcher. To check the copies on all nodes of a job, use datastage --verify instead.",
      .examples = {{"datastage-sum /shared/data >sums.txt", "Note the checksums of a dataset."},
                   {"datastage-sum --md5 /shared/data", "Print the lines that NVIDIA's fastmd5 prints."}},
      .files = {{"FILE", "The list of --files-from. datastage-sum writes no file."}}};
}

Manual bindpcie_manual() {
  return {
      .description =
          "bindpcie runs COMMAND on the CPUs and memory that are nearest to the GPU or network card (NIC) of "
          "this process, and can confine MPI and NCCL to that NIC. It learns from the launcher which of the "
          "node's processes it is. datastage does all this by itself and needs no such wrapper.",
      .examples = {{"bindpcie --plan --ranks 2", "Show how two processes would be bound on this node."},
                   {"srun --cpu-bind=none bindpcie --ib=single python train.py",
                    "Train with each process near its GPU and on its own NIC."}},
      .files = {{"FILE.sh", "A site's own lists of cores and memory, for --cpu and --mem."},
                {"ucx.conf, ~/.openmpi/mca-params.conf, ~/.nccl.conf, /etc/nccl.conf",
                 "A choice of NICs that is made there is kept."}}};
}

}  // namespace

Manual manual_of(std::string_view program) {
  if (program == "datastage-compare") return compare_manual();
  if (program == "datastage-sum") return sum_manual();
  if (program == "bindpcie") return bindpcie_manual();
  ensure(program == "datastage", "every program has a manual");
  return staging_manual();
}

}  // namespace datastage
