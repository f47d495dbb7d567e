jobs:
  - {work: demo, settings: {command: demo}, peers: [smallest_script]}
  - {work: demo, settings: {command: select}, peers: [smallest_script]}
