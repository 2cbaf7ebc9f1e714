# What if the two teams had equal shares?
kind: Policy
name: main
window: 2d
budgets:
  - {name: language, share: 50}
  - {name: vision, share: 50}
