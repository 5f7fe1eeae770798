title: "YouCook2 from speech: CLearViD's parts without copying"
config: youcook2_speech_plain
split: val
metrics: [cider_mart, bleu4_mart]
note: The setting is that of the table of all systems, but every row has VLTinT's learning rate.
rows:
  - {name: VLTinT, set: {lr: 0.005}}
  - {name: Noise, use: noise, set: {lr: 0.005}}
  - {name: Dropout, use: dropout, set: {lr: 0.005}}
  - {name: Mish, use: mish, set: {lr: 0.005}}
  - {name: CLearViD, use: [noise, dropout, mish], set: {lr: 0.005}}
