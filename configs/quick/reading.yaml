rows: 1000
columns: 12
kinds: ["mixed, as R writes it"]
