# docs/development.md says where to get the files. Put them in data/.
data:
  - {<<: &short {train_rows: 800, test_rows: 4000, clusters: false, time: false}, dataset: prostate}
  - {<<: *short, file: ../data/eyedata.csv, target: trim32}
  - {<<: *short, file: ../data/bardet.csv, target: trim32}
  - {<<: *short, dataset: ozone}
  - {<<: *short, file: ../data/auto_mpg.csv, target: mpg}
  - {<<: *short, dataset: diabetes}
  - {<<: *short, dataset: concrete}
  - {<<: *short, file: ../data/medical_cost.csv, target: charge}
  - {<<: *short, file: ../data/wine_red_semicolon.csv, target: quality}
  - {<<: *short, file: ../data/ames.csv.gz, target: Sale_Price}
  - {<<: *short, file: ../data/cpu_act.csv, target: usr}
  - {<<: *short, file: ../data/bikeshare.csv, target: bikers}
  - {<<: *short, file: ../data/power_plant.csv, target: PE}
  - {<<: *short, file: ../data/pol.csv.gz, target: foo}
  - {<<: *short, file: ../data/california_housing.csv, target: median_house_value}
  - {<<: *short, file: ../data/kin40k.csv.gz, target: "y"}
  - <<: &long {<<: *short, train_rows: 5000, repeats: 1}
    name: "cpu_act, long"
    file: ../data/cpu_act.csv
    target: usr
  - {<<: *long, name: "bikeshare, long", file: ../data/bikeshare.csv, target: bikers}
  - {<<: *long, name: "power_plant, long", file: ../data/power_plant.csv, target: PE}
  - {<<: *long, name: "pol, long", file: ../data/pol.csv.gz, target: foo}
  - {<<: *long, name: "california_housing, long", file: ../data/california_housing.csv, target: median_house_value}
  - {<<: *long, name: "kin40k, long", file: ../data/kin40k.csv.gz, target: "y"}
models:
  regress: {name: regress}
  mean: {name: sklearn.dummy.DummyRegressor}
  CatBoost: {name: boosting.CatBoostRegressor, encode: false}
  tuned LightGBM: {name: boosting.TunedLightGBM, trials: 12, encode: false}
repeats: 3
