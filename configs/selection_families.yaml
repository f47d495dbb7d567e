kinds: [two classes, three classes, counts, counts with an exposure, survival]
runs: 10
null_runs: 60
