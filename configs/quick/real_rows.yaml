runs: {AR(1) at 0.9: 1, independent: 2}
