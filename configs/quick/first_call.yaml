scripts: [{work: elastic_net_tuning, label: tuning}]
models: [ridge]
counts: 3
repeats: 1
