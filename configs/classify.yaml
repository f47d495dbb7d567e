# docs/development.md says where to get the files. Put them in data/, or pass folder=DIR.
folder: ../data
classes:
  - {name: leukemia.csv, target: class}
  - {name: srbct.csv.gz, target: class}
  - {name: sonar.csv, target: Class}
  - {name: glass.csv, target: Type}
  - {name: saheart.csv, target: chd}
  - {name: pima.csv, target: diabetes}
  - {name: vehicle.csv, target: Class}
  - {name: german_credit.csv, target: class}
  - {name: titanic.csv, target: survived}
  - {name: spambase.csv, target: spam}
  - {name: churn.csv, target: churn}
counts:
  - {name: bikeshare.csv, target: bikers, categorical: [hr, season, weekday]}
  - {name: car_claims.csv.gz, target: numclaims, exposure: exposure, categorical: [veh_age, agecat]}
