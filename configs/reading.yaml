rows: 1000000
columns: 50
kinds: [decimals, counts, counts with gaps, mixed, "mixed, as R writes it"]
