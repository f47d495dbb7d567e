runs:
  subjects: 50
  AR(1) at 0.5: 50
  AR(1) at 0.9: 50
  AR(1) at 1: 50
  independent: 200
  slip: 8
  wide: 4
bikeshare: ../data/bikeshare.csv
