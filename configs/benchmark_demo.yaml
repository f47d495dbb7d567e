jobs:
  - {work: demo, settings: {methods: gradient auto}, peers: [smallest_script], repeats: 2}
