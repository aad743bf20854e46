import argparse
import importlib
import json
import os
from pathlib import Path

import tensorkit as tk
from benchmarks import report, timing
from benchmarks.cases import SUITES

parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Times, as ratios.")
parser.add_argument("--only", default="", help="run the cases whose suite or name holds this text")
parser.add_argument("--rounds", type=int, default=9, help="turns for each library (default 9)")
parser.add_argument("--save", type=Path, help="write the results to this JSON file")
options = parser.parse_args()

# NumPy asks for huge pages by itself. PyTorch reads this as it starts.
os.environ["THP_MEM_ALLOC_ENABLE"] = "1"
importlib.import_module("torch").set_num_threads(tk.get_num_threads())

run = report.Run(machine=report.machine(tk.get_num_threads()), rows=[])
print(f"{run['machine']}\nRatios of time: below 1, tensorkit is faster.")
for suite in SUITES:
    if cases := [case for case in suite.cases if options.only in f"{suite.name} {case.name}"]:
        print(report.heading(suite.name))
        scopes = timing.scopes_for(suite)
        for case in cases:
            seconds = timing.time_case(case, scopes, options.rounds, suite.uses_blas)
            run["rows"].append(report.Row(suite=suite.name, case=case.name, seconds=seconds))
            print(report.line(run["rows"][-1]), flush=True)
        print(report.summary(run["rows"][-len(cases) :]))
if options.only in "import":
    seconds = timing.time_import(options.rounds)
    run["rows"].append(report.Row(suite="import", case="import", seconds=seconds))
    print(report.heading(""), report.line(run["rows"][-1]), sep="\n")
if options.save:
    options.save.write_text(json.dumps(run, indent=1) + "\n")
