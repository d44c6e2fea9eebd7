"""The manual: its examples under a real Slurm, its links, and the messages that it quotes.

docs/testing.md says how a page marks its examples.
"""

import re
from collections import namedtuple

from harness import BIN, KIB, MIB, TESTS, make_tree, run
from test_slurm import slurm  # noqa: F401

ROOT = TESTS.parent
PAGES = {str(path.relative_to(ROOT)): path.read_text()
         for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
NEED_MORE_THAN_THE_TESTBED = {"docs/daos.md", "docs/performance.md"}
PIECES = re.compile(r"^<!-- setup: (?P<setup>[^\n]*) -->$"
                    r"|^(?P<skip><!-- not run: [^\n]+ -->\n)?```(?P<language>\w*)\n(?P<block>.*?)^```$",
                    re.M | re.S)
SHARED = {"data/train/a.jpg": 20 * KIB, "data/train/b.jpg": 300 * KIB, "data/x.tmp": 5, "data/logs/1.txt": 5,
          "model-v1/weights-v1.bin": 2 * MIB, "model-v2/weights-v2.bin": 2 * MIB, "shards/index.json": b"{}",
          **{f"shards/00{number}.tar": 10 * KIB for number in range(6)}}
# What fits an example to the testbed.
SCALING = {r"/shared\b": "@TOP@/shared", r"/local\b": "@LOCAL@", r"-N \d\d+": "-N 3", r"gpu0(\d)": r"n\1",
           r"--ntasks-per-node 8": "--ntasks-per-node 2", r"--ntasks 512": "--ntasks 4", r" 64\b": " 2"}
# sbatch --wait would poll too seldom.
PAGE_PRELUDE = """set -e -o pipefail
sbatch() {
  job=$(command sbatch --parsable "$@")
  while [[ $(squeue --noheader --jobs $job) ]]; do sleep 0.1; done
  cat slurm-$job.out
  [[ $(scontrol show job $job) == *JobState=COMPLETED* ]]
}
"""
Example = namedtuple("Example", "command outputs")


def examples_in(text):
    examples = []
    for piece in PIECES.finditer(text):
        if piece["setup"] or (piece["language"] == "sh" and not piece["skip"]):
            examples.append(Example(piece["setup"] or piece["block"], []))
        elif piece["language"] == "output":
            examples[-1].outputs.extend(piece["block"].splitlines())
    return examples


def man_page_examples(program):
    section = run(program, "--man-page").stdout.partition(".SH EXAMPLES")[2]
    commands = re.findall(r"^\.nf\n(.*?)^\.fi", section, re.M | re.S)
    assert commands
    return [Example(text.replace(r"\-", "-").replace(r"\(aq", "'").replace(r"\e", "\\"), [])
            for text in commands]


def script_of(examples):
    """The examples share one shell. It runs in an allocation, unless they ask for nodes themselves."""
    asks_for_nodes = any(re.match(r"salloc|sbatch", example.command) for example in examples)
    script = PAGE_PRELUDE
    if not asks_for_nodes:
        script += '[[ $SLURM_JOB_ID ]] || exec salloc --quiet -N 3 --ntasks-per-node 2 bash "$0"\n'
    for number, (command, _) in enumerate(examples):
        for pattern, replacement in SCALING.items():
            command = re.sub(pattern, replacement, command)
        script += f"{{\n{command}\n}} &>../{number}.out\n"
    return script


def shape(line):
    """The line without what differs from run to run."""
    line = re.sub(r"\S*(/shared|/local)\b", r"\1", line)
    line = re.sub(r"\b(gpu\d+|n\d|mlx\d_\d:\d|rail\d)\b", "NAME", line)
    return re.sub(r"\s+", " ", re.sub(r"\d[\d.]*( ([KMG]i)?B\b)?", "0", line))


def follow(slurm, top, manuals):  # noqa: F811
    """Runs each list of examples in a new directory with empty disks."""
    make_tree(top / "shared", SHARED)
    make_tree(top, {"bin/python": b"#!/bin/sh\n"}).joinpath("bin/python").chmod(0o755)
    for name, examples in manuals.items():
        folder = make_tree(top / "pages" / name, {"cwd": None})
        (folder / "script").write_text(script_of(examples))
        (folder / "cwd/slurm").symlink_to(ROOT / "slurm")
    slurm("""
        for script in $(find pages -name script); do
          sed -i "s,@TOP@,$PWD,g; s,@LOCAL@,$LOCAL,g" $script
          find $LOCAL $CLUSTER/n?/local -mindepth 1 -delete
          (cd ${script%/*}/cwd && bash ../script && touch ../passed) || true
        done""")
    for name, examples in manuals.items():
        folder = top / "pages" / name
        outputs = [(folder / f"{at}.out").read_text() for at in range(len(list(folder.glob("*.out"))))]
        assert (folder / "passed").exists(), f"{name}:\n{examples[len(outputs) - 1].command}\n{outputs[-1]}"
        for example, output in zip(examples, outputs):
            printed = set(map(shape, output.splitlines()))
            assert [line for line in example.outputs if shape(line) not in printed] == [], output


def test_examples_work(slurm, tmp_path):  # noqa: F811
    manuals = {name: examples_in(text) for name, text in PAGES.items()
               if name not in NEED_MORE_THAN_THE_TESTBED}
    manuals |= {program.name: man_page_examples(program) for program in BIN.iterdir()}
    assert manuals["README.md"]
    follow(slurm, tmp_path, {name: examples for name, examples in manuals.items() if examples})


def anchors_of(text):
    headings = re.findall(r"^#+ (.*)", PIECES.sub("", text), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    broken = []
    for name, text in PAGES.items():
        for path, anchor in re.findall(r"\]\((?!\w+://)([^)#]*)#?([^)]*)\)", PIECES.sub("", text)):
            target = (ROOT / name).parent / path if path else ROOT / name
            if not target.exists() or (anchor and anchor not in anchors_of(target.read_text())):
                broken.append(f"{name}: {path}#{anchor}")
    assert broken == []


def test_troubleshooting_quotes_real_messages():
    """A message that the source puts together from parts must be one that a test expects."""
    code = "".join(path.read_text() for path in [*ROOT.glob("src/**/*.cpp"), *TESTS.glob("e2e/*.py")])
    code = re.sub(r'"\s+"', "", code)
    tables = PAGES["docs/troubleshooting.md"].partition("## Messages")[2]
    messages = re.findall(r"^\| `([^`]+)`", tables, re.M)
    phrases = [phrase.strip(" ,") for message in messages
               for phrase in re.split(r"'[^']+'|\b(?!MPI)[A-Z]+\b.?s?|:", message)]
    assert len(messages) > 20 and [phrase for phrase in phrases if phrase not in code] == []
