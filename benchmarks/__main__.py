import argparse
import importlib
import json
import os
from pathlib import Path

import tensorkit as tk
from benchmarks import first_calls, jagged, report, timing
from benchmarks.cases import CUDA_SUITES, SUITES

parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Times, as ratios.")
parser.add_argument("--only", default="", help="run the cases whose suite or name holds this text")
parser.add_argument("--rounds", type=int, default=9, help="turns for each library (default 9)")
parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu", help="default: cpu")
parser.add_argument("--save", type=Path, help="write the results to this JSON file")
options = parser.parse_args()
on_cpu = options.device == "cpu"
if not on_cpu and not tk.cuda.is_available():
    parser.error("--device cuda needs CuPy and a GPU")

# NumPy asks for huge pages by itself. PyTorch reads this as it starts.
os.environ["THP_MEM_ALLOC_ENABLE"] = "1"
importlib.import_module("torch").set_num_threads(tk.get_num_threads())

machine = report.machine(tk.get_num_threads()) if on_cpu else report.card()
run = report.Run(machine=machine, rows=[], peaks=[])
print(f"{machine}\nRatios of time: below 1, tensorkit is faster.")
for suite in SUITES if on_cpu else CUDA_SUITES:
    cases = tuple([case for case in suite.cases if options.only in f"{suite.name} {case.name}"])
    if not cases:
        continue
    suite = suite._replace(cases=cases)
    scopes = timing.scopes_for(suite, options.device)
    rows = []
    for case in cases:
        seconds = timing.time_case(case, suite, scopes, options.rounds, options.device)
        rows.append(report.Row(suite=suite.name, case=case.name, seconds=seconds))
    print(report.table(rows), flush=True)
    run["rows"] += rows
    del scopes
    if on_cpu and "jax" in suite.peers:
        run["peaks"] += first_calls.measure_peaks(suite)
if on_cpu and options.only in "jagged":
    run["rows"] += (rows := jagged.time_jagged(options.rounds))
    run["peaks"] += jagged.measure_peaks()
    print(report.table(rows), flush=True)
if on_cpu and (options.only in "import" or options.only in "first calls"):
    run["rows"] += (rows := first_calls.time_first_calls(options.rounds))
    print(*map(report.table, report.by_suite(rows).values()), sep="\n")
for peak in run["peaks"]:
    print(f"peak memory, {peak['suite']}, {peak['case']}: {peak['ratio']:.2f}")
if options.save:
    options.save.write_text(json.dumps(run, indent=1) + "\n")
