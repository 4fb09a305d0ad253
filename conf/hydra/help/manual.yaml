defaults:
  - default

app_name: hnn-run
template: |
  Train and test a hypergraph matcher. With -m, sweep over comma-separated values.

    hnn-run dataset=willow outliers=5
    hnn-run -m dataset=willow core_steps=5,10

  Groups (group=option):

  $APP_CONFIG_GROUPS
  Settings (key=value):

  $CONFIG
  --hydra-help lists Hydra's own flags.
