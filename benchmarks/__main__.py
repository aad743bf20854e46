import argparse
import importlib
import json
import os
import sys
import time
from pathlib import Path

from threadpoolctl import ThreadpoolController

import tensorkit as tk
from benchmarks import report
from benchmarks.sections import CUDA_SECTIONS, GROUPS, SECTIONS
from benchmarks.turns import Settings

parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Times, as ratios.")
parser.add_argument(
    "sections",
    nargs="*",
    metavar="SECTION",
    help=f"any of {', '.join(SECTIONS)}; "
    + "".join([f"{name} stands for {', '.join(group)}; " for name, group in GROUPS.items()])
    + "default: all",
)
parser.add_argument(
    "--only",
    default="",
    metavar="NAME",
    help="run the cases whose name holds this text; part several with commas",
)
parser.add_argument("--quick", action="store_true", help="3 rounds, of small unless one is named")
parser.add_argument("--every-sample", action="store_true", help="not just each small op's first")
parser.add_argument("--cpu-time", action="store_true", help="on one thread, for a busy machine")
parser.add_argument("--rounds", type=int, help="turns for each library (default: 3 to 21)")
parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu", help="default: cpu")
parser.add_argument("--save", type=Path, help="update the sections that ran in this JSON file")
options = parser.parse_args()

on_cpu = options.device == "cpu"
if not on_cpu and not tk.cuda.is_available():
    parser.error("--device cuda needs CuPy and a GPU")
sections = SECTIONS if on_cpu else CUDA_SECTIONS
asked = options.sections or (["small"] if options.quick and on_cpu else sections)
names = dict.fromkeys([name for each in asked for name in GROUPS.get(each, [each])])
if unknown := [name for name in names if name not in sections]:
    parser.error(f"no section is named {unknown[0]}; choose from {', '.join(sections)}")
if options.rounds is not None and options.rounds < 1:
    parser.error("--rounds must be at least 1")
if options.save and (options.only or options.quick or options.every_sample or options.cpu_time):
    parser.error("--save takes whole sections, so no --only, --quick, --every-sample or --cpu-time")
if options.cpu_time and (others := [x for x in names if not sections[x].takes_cpu_time]):
    parser.error(f"--cpu-time cannot time {', '.join(others)}; name the sections to run")

# NumPy asks for huge pages by itself. PyTorch reads this as it starts.
os.environ["THP_MEM_ALLOC_ENABLE"] = "1"
if options.cpu_time:  # A thread that spins while it waits would count as work.
    tk.set_num_threads(1)
    ThreadpoolController().limit(limits=1)
importlib.import_module("torch").set_num_threads(tk.get_num_threads())

machine = report.machine(tk.get_num_threads()) if on_cpu else report.card()
saved = report.Run(machine=machine, rows=[], peaks=[], gaps=[])
if options.save and options.save.exists():
    saved = json.loads(options.save.read_text(encoding="utf-8"))
    if saved["machine"] != machine:
        kept = {row["suite"] for row in saved["rows"]}
        if kept - {suite for name in names for suite in sections[name].suites}:
            parser.error(
                f"{options.save} has other sections from another machine ({saved['machine']}); "
                "run those too, or save to a new file"
            )

print(f"{machine}\nRatios of time: below 1, tensorkit is faster.")
cases, wrong = 0, []
for name in names:
    settings = Settings(
        rounds=options.rounds or (3 if options.quick else sections[name].rounds),
        clock=time.process_time if options.cpu_time else time.perf_counter,
        only=options.only,
        every_sample=options.every_sample,
    )
    start = time.perf_counter()
    run = report.gathered(machine, sections[name].measure(settings))
    if not (run["rows"] or run["gaps"] or run["peaks"]):
        continue
    print(f"{report.text(run)}\n({name} took {time.perf_counter() - start:.0f} s)", flush=True)
    cases += len(run["rows"]) + len(run["gaps"]) + len(run["peaks"])
    wrong += [gap["case"] for gap in run["gaps"] if gap["reason"].startswith(report.DIFFERS)]
    if options.save:
        order = [suite for section in sections.values() for suite in section.suites]
        saved = report.updated(saved, run, order)
        options.save.write_text(report.as_json(saved), encoding="utf-8")
if not cases:
    sys.exit(f"no case's name holds {options.only!r}")
if wrong:
    sys.exit(f"these differ from PyTorch, and were not timed: {', '.join(wrong)}")
