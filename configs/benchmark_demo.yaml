jobs:
  - {work: demo, settings: {command: demo}, peers: [smallest_script], repeats: 1}
  - {work: demo, settings: {command: select}, peers: [smallest_script], repeats: 1}
