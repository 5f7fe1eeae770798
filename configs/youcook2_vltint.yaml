# YouCook2 has no test split: as in the paper, validation both picks the checkpoint and is reported.
base: activitynet_vltint
data: data/youcook2
max_events: 12
max_events_decoded: 22

demo:
  data: data/demo/youcook2
