# docs/development.md says where to get the files. Put them in data/.
data:
  - file: ../data/bikeshare.csv
    target: bikers
    family: poisson
    categorical: [hr, season, weekday]
    test_share: 0.25
    clusters: false
    time: false
  - file: ../data/car_claims.csv.gz
    target: numclaims
    exposure: exposure
    categorical: [veh_age, agecat]
    test_share: 0.25
    clusters: false
    time: false
models:
  regress: {name: regress}
  a GLM: {name: ridge, lam: 1e-7}  # With no penalty, a rare level that has no claims has no fit.
repeats: 3
