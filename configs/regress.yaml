# docs/development.md says where to get the files. Put them in data/, or pass folder=DIR.
folder: ../data
tables:
  - {name: diabetes}
  - {name: ozone}
  - {name: concrete}
  - {name: auto_mpg.csv, target: mpg}
  - {name: wine_red_semicolon.csv, target: quality, splits: 3}
  - {name: california_housing.csv, target: median_house_value, splits: 1}
  - {name: kin40k.csv.gz, target: "y", splits: 1, test_share: 0.1}
