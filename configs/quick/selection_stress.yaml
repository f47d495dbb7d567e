runs: 1
null_runs: 1
