# Tables that are too long for an exact fit.
data:
  - {<<: &random {test_rows: 4000, clusters: false, time: false}, file: ../data/california_housing.csv, target: median_house_value, train_rows: 16512}
  - {<<: *random, file: ../data/kin40k.csv.gz, target: y}
models:
  regress: {name: regress}
  mean: {name: sklearn.dummy.DummyRegressor}
  CatBoost: {name: boosting.CatBoostRegressor, encode: false}
