# docs/development.md says where to get the files. Put them in data/, or pass folder=DIR.
folder: ../data
peers: [CatBoost, tuned LightGBM]
tables:
  - {name: prostate}
  - {name: eyedata.csv, target: trim32}
  - {name: bardet.csv, target: trim32}
  - {name: ozone}
  - {name: auto_mpg.csv, target: mpg}
  - {name: diabetes}
  - {name: concrete}
  - {name: medical_cost.csv, target: charge}
  - {name: wine_red_semicolon.csv, target: quality}
  - {name: ames.csv.gz, target: Sale_Price}
  - {name: cpu_act.csv, target: usr}
  - {name: bikeshare.csv, target: bikers}
  - {name: power_plant.csv, target: PE}
  - {name: pol.csv.gz, target: foo}
  - {name: california_housing.csv, target: median_house_value}
  - {name: kin40k.csv.gz, target: "y"}
  - {name: cpu_act.csv, target: usr, rows: 5000, splits: 1}
  - {name: bikeshare.csv, target: bikers, rows: 5000, splits: 1}
  - {name: power_plant.csv, target: PE, rows: 5000, splits: 1}
  - {name: pol.csv.gz, target: foo, rows: 5000, splits: 1}
  - {name: california_housing.csv, target: median_house_value, rows: 5000, splits: 1}
  - {name: kin40k.csv.gz, target: "y", rows: 5000, splits: 1}
