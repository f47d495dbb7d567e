kinds: [counts]
runs: 1
null_runs: 1
n: 300
p: 6
