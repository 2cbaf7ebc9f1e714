# No nodes to begin with, for "berth dev --fleet": the pools start all of them.
{kind: Fleet, name: main, nodes: []}
