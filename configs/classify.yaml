# docs/development.md says where to get the files. Put them in data/.
data:
  - {<<: &random {test_share: 0.25, clusters: false, time: false}, file: ../data/leukemia.csv, target: class}
  - {<<: *random, file: ../data/srbct.csv.gz, target: class}
  - {<<: *random, file: ../data/sonar.csv, target: Class}
  - {<<: *random, file: ../data/glass.csv, target: Type}
  - {<<: *random, file: ../data/saheart.csv, target: chd}
  - {<<: *random, file: ../data/pima.csv, target: diabetes}
  - {<<: *random, file: ../data/vehicle.csv, target: Class}
  - {<<: *random, file: ../data/german_credit.csv, target: class}
  - {<<: *random, file: ../data/titanic.csv, target: survived}
  - {<<: *random, file: ../data/spambase.csv, target: spam}
  - {<<: *random, file: ../data/churn.csv, target: churn}
models:
  classify: {name: classify}
  CatBoost: {name: boosting.CatBoostClassifier, encode: false}
repeats: 3
