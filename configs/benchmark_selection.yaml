jobs:
  - {work: selection, settings: {n: 200, p: 50}}
  - {work: selection, settings: {n: 10000, p: 100}, repeats: 1}
  - {work: selection, settings: {n: 100000, p: 100, faint: 0.05}, repeats: 1}
  - {work: selection, settings: {n: 500, p: 20000}, repeats: 1}
