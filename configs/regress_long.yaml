# Tables that are too long for an exact fit.
folder: ../data
peers: [CatBoost]
tables:
  - {name: california_housing.csv, target: median_house_value, rows: 16512, splits: 1}
  - {name: kin40k.csv.gz, target: "y", rows: 36000, splits: 1}
