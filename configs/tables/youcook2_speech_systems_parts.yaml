title: "YouCook2 from speech: CLearViD's parts without copying"
config: youcook2_speech_plain
split: val
metrics: [cider_mart, bleu4_mart]
note: Which part puts CLearViD behind VLTinT in the table of all systems. Every row has VLTinT's learning rate.
rows:
  - {name: VLTinT, set: {lr: 0.005}}
  - {name: Noise, use: noise, set: {lr: 0.005}}
  - {name: Dropout, use: dropout, set: {lr: 0.005}}
  - {name: Mish, use: mish, set: {lr: 0.005}}
